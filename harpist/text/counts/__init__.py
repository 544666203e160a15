"""Work on whole matrices of counts."""
