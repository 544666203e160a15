"""The space in which birds are compared: from words or a user's vectors to short unit vectors."""
