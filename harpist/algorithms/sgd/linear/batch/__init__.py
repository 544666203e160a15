"""The solvers that see all rows in each step: L-BFGS, and least squares by QR."""
