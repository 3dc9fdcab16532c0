"""Decode, resample and perturb audio."""
