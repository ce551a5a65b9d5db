"""Delta and Iceberg tables. Their libraries say which files and rows are live, and DuckDB reads those files."""
