"""A reader for each file format, of tables and of documents."""
