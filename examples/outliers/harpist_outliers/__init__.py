"""Finds the rows of a table that lie furthest from its geometric median."""
