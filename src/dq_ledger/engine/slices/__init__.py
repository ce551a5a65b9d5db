"""Each value of `by` as a slice of its own: which slices there are, which have changed, and how rules fare on each.
Checks and backtests share the grouped queries."""
