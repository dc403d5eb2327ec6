"""Assembling and training a fused recogniser."""
