"""From raw text to the words that it holds, before any is dropped or stemmed."""
