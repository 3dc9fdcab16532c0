"""The stages of a sweep in order, and what a sweep keeps on disk."""
