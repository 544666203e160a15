"""Alternating least squares, for clicks, plays and purchases."""
