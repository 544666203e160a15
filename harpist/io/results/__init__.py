"""Result folders: a codec for each kind of value, checksums, and moving a draft into place."""
