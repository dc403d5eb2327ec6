"""Renderers turn meshes and cameras into depth. They know nothing of faces or files."""
