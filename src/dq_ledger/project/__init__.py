"""A project: one file, dq.yaml, that says how each asset of a warehouse is checked and gated.

`file.py` reads it, `drafting.py` writes one for a schema, and `running.py` checks its assets outside Airflow.
"""
