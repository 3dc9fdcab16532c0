"""Hyperparameter search for speech and audio models."""
