"""Describing a dataset, and putting it where others can get it."""
