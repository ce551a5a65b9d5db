"""Every check, by its name."""

from collections.abc import Iterator
from typing import get_args

from dq_ledger.rules.checks import cells, history_drift, history_measures, measures, monitor, reconcile, rows, tables
from dq_ledger.rules.rule import DQRule


def _checks() -> Iterator[tuple[str, type[DQRule]]]:
    for module in (cells, rows, measures, tables, reconcile, history_measures, history_drift, monitor):
        for value in vars(module).values():
            if isinstance(value, type) and issubclass(value, DQRule):
                yield from ((name, value) for name in get_args(value.model_fields["check"].annotation))


CHECKS: dict[str, type[DQRule]] = dict(_checks())
"""Each class of those modules whose `check` is a literal."""
