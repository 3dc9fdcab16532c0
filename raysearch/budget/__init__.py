"""Costs, deadlines, and what to spend on next."""
