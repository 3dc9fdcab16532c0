"""Conditions, and scoring under them."""
