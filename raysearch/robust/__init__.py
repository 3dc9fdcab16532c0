"""Conditions, and scoring under them. A package named `robustness` would hide the API's function of that name."""
