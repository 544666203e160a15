"""`Job`, and the parts behind it: the step loop, the state and the run's log."""
