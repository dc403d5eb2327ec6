"""PNG and tar, a batch at a time."""
