"""Moves the birds: by a grid of regions, by all pairs, or on a GPU."""
