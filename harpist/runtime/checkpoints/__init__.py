"""Saves a job's state between steps, and resumes from it."""
