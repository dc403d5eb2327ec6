"""What a dataset is, and how its shards are written, read and checked."""
