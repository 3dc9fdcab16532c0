"""Linear and kernel machines on one vector a clip."""
