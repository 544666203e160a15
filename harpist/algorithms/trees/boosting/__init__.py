"""Gradient boosting: each tree is fitted to what the earlier ones got wrong."""
