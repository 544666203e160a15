"""Document flocking: each document is a bird that flies with the documents that are like it."""
