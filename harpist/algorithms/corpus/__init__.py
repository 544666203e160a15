"""Saves a cleaned and counted collection of texts, to train on many times."""
