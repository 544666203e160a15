"""From features to bins of a byte, which is all that a tree sees of a row."""
