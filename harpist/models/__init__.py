"""Puts any plugin's model to use: on files, behind HTTP."""
