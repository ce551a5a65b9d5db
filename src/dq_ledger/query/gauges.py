"""The figures that monitoring tools get of each asset."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from dq_ledger.ledger.holds import Hold
from dq_ledger.query.database import literals

GAUGES = {
    "score": "The score of the asset's newest run, from 0 to 1.",
    "open_faults": "The asset's open faults that close its gates. A check that is under way is not counted.",
    "held_consumers": "The DAGs that a gate on the asset holds back.",
    "tainted": "1 if the asset's status is tainted, else 0.",
    "damaged": "1 if part of the asset's record cannot be read, so that its other figures are not sure; else 0.",
}


class GaugeValue(NamedTuple):
    gauge: str
    asset: str
    value: float


def statuses(holds: Sequence[Hold]) -> str:
    """`asset_status` as a subquery that also has the assets with only a held consumer, and damage in any stream."""
    return f"""(
        SELECT * REPLACE (
            CASE WHEN asset IN (SELECT asset FROM ledger_damage) THEN 'damaged' ELSE coalesce(status, 'unchecked') END
                AS status,
            coalesce(at_fault, []) AS at_fault, coalesce(tainted_by, []) AS tainted_by
        )
        FROM asset_status FULL JOIN (
            SELECT unnest({literals({hold.asset for hold in holds})}) AS asset UNION SELECT asset FROM ledger_damage
        ) USING (asset)
    )"""


def readings(
    assets: Iterable[Mapping[str, Any]], faults: Iterable[Mapping[str, Any]], holds: Iterable[Hold]
) -> Iterator[GaugeValue]:
    """Each gauge of each asset, from rows of `statuses` and of `open_faults`. A zero is given, so that alarms end."""
    closing = {(fault["asset"], fault["id"]) for fault in faults if fault["closes_gates"]}
    open_faults = Counter(asset for asset, _ in closing)
    held = Counter(asset for asset, _ in {(hold.asset, hold.dag_id) for hold in holds})
    for row in assets:
        asset = row["asset"]
        if row["score"] is not None:
            yield GaugeValue("score", asset, row["score"])
        yield GaugeValue("open_faults", asset, open_faults[asset])
        yield GaugeValue("held_consumers", asset, held[asset])
        yield from (GaugeValue(status, asset, int(row["status"] == status)) for status in ("tainted", "damaged"))
