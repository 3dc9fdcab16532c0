"""Sampling, pruning and recording trials, with Optuna."""
