"""From a plugin's signature and a user's arguments to a checked request."""
