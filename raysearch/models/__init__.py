"""Bundles, prediction and fusion."""
