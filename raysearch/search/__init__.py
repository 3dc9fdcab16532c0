"""Sampling, pruning and running trials."""
