"""Backbones, which turn one image into an embedding, and the loss that trains them."""
