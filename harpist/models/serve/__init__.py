"""`harpist serve`: HTTP over any plugin's model."""
