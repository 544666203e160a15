"""Compiled splitting of text into fields, and of fields into numbers."""
