"""The built-in plugins. They use only what a plugin of one's own may use."""
