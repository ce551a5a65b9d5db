"""Compare two tables or files by key, for `dq diff` and the `reconcile` check."""
