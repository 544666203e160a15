"""Linear models, as two aggregates: one that trains and one that measures the loss."""
