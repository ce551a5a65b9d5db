"""Read and change what the ledger holds of a screened source."""

from collections.abc import Mapping
from typing import Any

from dq_ledger.base.names import author
from dq_ledger.ledger.baselines import BASELINES, Baseline, BaselinesEvent, NewBaseline, NewThresholds
from dq_ledger.ledger.ledger import Ledger, LedgerLike, find_ledger
from dq_ledger.screening.naming import source_asset
from dq_ledger.screening.thresholds import checked


class OvertakenError(Exception):
    """Another first batch became the baseline first."""


def standing(ledger: Ledger, asset: str) -> BaselinesEvent:
    """The source's baseline and stored thresholds."""
    return ledger.chain(BASELINES, asset).head() or BaselinesEvent(kind="none", asset=asset)


def keep(ledger: Ledger, asset: str, baseline: Baseline, *, replace: bool) -> None:
    """Make it the source's baseline. Unless it is to replace one, raises `OvertakenError` if there is one."""
    baseline = baseline.model_copy(update={"statistics": baseline.statistics.without_cells()})

    def build(head: BaselinesEvent | None) -> NewBaseline:
        if head and head.baseline and not replace:
            raise OvertakenError
        return NewBaseline(asset=asset, baseline=baseline, thresholds=head.thresholds if head else {})

    ledger.chain(BASELINES, asset).append(build)


def set_thresholds(
    source: str, thresholds: Mapping[str, Any], *, ledger: LedgerLike = None, by: str | None = None
) -> None:
    """Store the thresholds of a screened source in the ledger, in place of all that it had.

    Args:
        source: The source's name, as given to `screen`.
        thresholds: `SIGNAL_warn` and `SIGNAL_block` for any signal, with `None` to turn one off; `fields`, with the
            same for single fields; and `fail_on`. `{}` restores the defaults.
        ledger: A `Ledger`, a folder or a URL. By default the one in `DQ_LEDGER`, or else the one that Airflow is set up
            with.
        by: Who decided. By default your login.

    Examples:
        >>> set_thresholds("orders", {"null_rate_block": 0.5, "fields": {"note": {"null_rate_warn": None}}})
    """
    asset, fields = source_asset(source), {"thresholds": checked(thresholds), "by": author(by)}
    chain = find_ledger(ledger).chain(BASELINES, asset)
    chain.append(lambda head: NewThresholds(asset=asset, baseline=head and head.baseline, **fields))
