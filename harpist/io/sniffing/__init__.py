"""Decides a text file's dialect, header and footer from its first and last bytes."""
