"""From documents to counts of words, for every algorithm that works on text."""
