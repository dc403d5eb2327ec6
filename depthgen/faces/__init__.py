"""Face models: one type, and one reader for each format."""
