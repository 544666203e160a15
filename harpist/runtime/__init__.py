"""Turns a plugin function into a job: options, inputs, workers, results and the command line."""
