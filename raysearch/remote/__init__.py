"""Submit, follow and copy sweeps that run or lie elsewhere."""
