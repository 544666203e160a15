"""How workers and their threads share a model whose rows the examples change."""
