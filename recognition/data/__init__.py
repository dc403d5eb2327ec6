"""Batches for training and sets for testing, from shards or from real captures."""
