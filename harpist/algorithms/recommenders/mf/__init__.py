"""Matrix factorisation: a rating is a mean, two biases and the product of two factor rows."""
