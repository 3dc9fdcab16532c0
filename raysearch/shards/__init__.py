"""A corpus's features as cached Parquet shards, shared between trials."""
