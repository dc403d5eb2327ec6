"""Matching probes to a gallery, and the figures that come of it."""
