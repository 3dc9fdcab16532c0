"""Batches, the training loop, augmentation, precision and device."""
