"""Plain records to MLflow runs, tables, plots and HTML."""
