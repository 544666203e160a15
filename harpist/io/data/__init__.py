"""The types in which plugins get and return rows."""
