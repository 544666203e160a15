"""The formats of tables. `choice` picks one for a file."""
