"""Ways to combine depth and colour."""
