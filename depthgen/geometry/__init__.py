"""Meshes and cameras, in millimetres."""
