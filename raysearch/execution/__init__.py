"""Runs fits and predictions on Ray."""
