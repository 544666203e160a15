"""The Gibbs chain, its two samplers, and how the model travels between workers."""
