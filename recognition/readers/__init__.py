"""One reader for each layout of real captures. Each returns a list of `Record`."""
