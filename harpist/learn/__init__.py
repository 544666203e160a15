"""What learners share: the way from a table to features, and splits, scores and computations."""
