"""Say where a failed rule's rows lie. `diagnosing.diagnose` is the way in.
What it finds holds cells, so it is shown to whoever asked and never recorded."""
