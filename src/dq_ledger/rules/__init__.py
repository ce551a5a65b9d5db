"""Rules, rulesets and the checks that a rule can name.
DAG files import this while they are parsed, so nothing here loads a SQL or data library."""

# Defining a check's class adds it to `rule.CHECKS`. The reference page lists the checks in this order.
from .checks import rows, measures, tables, reconcile, history_measures, history_drift, monitor  # noqa: F401, I001
