"""The arithmetic of combining depth and colour."""
