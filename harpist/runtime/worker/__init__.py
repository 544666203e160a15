"""A worker's life: reading, calling the plugin, and saving what it returns."""
