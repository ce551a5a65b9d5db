"""The checks, one class each.
A class gives its keys, its SQL and what it observes; the JSON Schema and the reference page are generated from it."""
