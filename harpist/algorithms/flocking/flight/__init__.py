"""Moves the birds: by a grid of regions, by all pairs, or on a GPU.

In each generation, the birds in sight put three forces on a bird: separation, alignment and
cohesion. It scales each to that force's weight, and turns toward their sum. On the grid it looks at
a sample from the nine nearest cells. Without that sampling, the grid and all pairs move it alike.
"""
