"""The formats of documents. `choice` picks one for a file."""
