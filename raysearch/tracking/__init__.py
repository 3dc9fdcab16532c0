"""MLflow: a view of a sweep's records."""
