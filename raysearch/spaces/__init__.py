"""Read and check search spaces."""
