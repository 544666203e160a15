"""The workers read an input together, each getting its share."""
