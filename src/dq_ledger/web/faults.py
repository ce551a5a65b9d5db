"""What is wrong now, as one user may see it: the open faults, what they taint, whom they hold, and the plan."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from dq_ledger.errors import DQError
from dq_ledger.gates.mending import MendPlan, make_plan
from dq_ledger.ledger.decisions import Step
from dq_ledger.ledger.holds import Hold
from dq_ledger.query.database import literals
from dq_ledger.web.viewer import Row, Viewer, equals


@dataclass(frozen=True)
class FaultGroup:
    """One rule's open faults, or those of one kind that no rule found, on any number of slices. Oldest first."""

    faults: list[Row]
    taints: list[str]
    holds: list[Hold]

    @property
    def first(self) -> Row:
        return self.faults[0]


@dataclass(frozen=True)
class VisiblePlan:
    """The steps that the user may see. `partial` says that there are others."""

    asset: str
    steps: list[Step]
    partial: bool = False
    unreadable: bool = False


def open_faults(viewer: Viewer, condition: str) -> list[Row]:
    """The open faults that meet an SQL condition, oldest first. A check's unchecked rules are one fault."""
    rows = viewer.rows(f"""
        SELECT * REPLACE (
            CASE WHEN kind IN ('blocked', 'failed') THEN rule END AS rule,
            CASE WHEN kind IN ('blocked', 'failed') THEN rule_uid END AS rule_uid
        )
        FROM open_faults WHERE {condition}
        QUALIFY row_number() OVER (PARTITION BY asset, id ORDER BY rule_uid) = 1
        ORDER BY since, as_of, position, rule
    """)
    return [row for row in rows if viewer.may_read(row["asset"]) and viewer.may_read_dag(row["dag_id"])]


def group_faults(viewer: Viewer, faults: Sequence[Row], holds: Sequence[Hold]) -> list[FaultGroup]:
    """The faults by rule: first those that hold a consumer, then those that block, then the oldest."""
    groups: dict[object, list[Row]] = defaultdict(list)
    for fault in faults:
        groups[fault["asset"], fault["kind"], fault["ruleset"], fault["rule_uid"]].append(fault)
    if not groups:
        return []
    tainted: dict[tuple[str, str], set[str]] = defaultdict(set)
    for row in viewer.rows(f"FROM taints WHERE upstream IN {literals({fault['asset'] for fault in faults})}"):
        if all(map(viewer.may_read, row["path"])):
            tainted[row["upstream"], row["id"]].add(row["asset"])
    holding, found = _holding(viewer, holds), []
    for its in groups.values():
        asset = its[0]["asset"]
        places = {place for fault in its for key in ("id", "position") for place in holding[asset, fault[key]]}
        taints = sorted({name for fault in its for name in tainted[asset, fault["id"]]})
        found.append(FaultGroup(its, taints, [holds[place] for place in sorted(places)]))
    return sorted(found, key=lambda each: (not each.holds, not each.first["blocks"], each.first["since"]))


def _holding(viewer: Viewer, holds: Sequence[Hold]) -> dict[tuple[str, str | int], set[int]]:
    """The places among `holds` of the runs that a fault holds, by its asset and its id or position."""
    found: dict[tuple[str, str | int], set[int]] = defaultdict(set)
    places: dict[tuple[str, int], set[int]] = defaultdict(set)
    for place, hold in enumerate(holds):
        if hold.run_id:
            places[hold.asset, hold.decision].add(place)
        for task in hold.failed:
            found[hold.asset, task.position].add(place)
    query = f"""
        SELECT asset, position, unnest(from_json(
            reasons, '[{{"asset": "VARCHAR", "fault_ids": ["VARCHAR"], "faults": [{{"position": "BIGINT"}}]}}]'
        )) AS reason
        FROM gate_decisions WHERE {equals(asset=[asset for asset, _ in places], position=[at for _, at in places])}
    """
    for row in viewer.rows(query) if places else ():
        reason = row["reason"]
        for key in (*(reason["fault_ids"] or ()), *(each["position"] for each in reason["faults"] or ())):
            found[reason["asset"], key] |= places[row["asset"], row["position"]]
    return found


def plan(viewer: Viewer, asset: str, whole: MendPlan | None = None) -> VisiblePlan:
    """What `dq mend` would say now, less the steps in hidden assets and DAGs. `whole` is that, if it is known."""
    try:
        whole = shown = whole or make_plan(viewer.ledger, asset, views=viewer.connection, holds=viewer.all_holds())
        if hides_a_hold := not all(map(viewer.may_read_hold, whole.held)):
            # A hidden gate's policy must not show in the steps that it asks of assets which the user may read.
            shown = make_plan(viewer.ledger, asset, views=viewer.connection, holds=viewer.holds())
    except DQError:
        return VisiblePlan(asset, [], unreadable=True)
    steps = viewer.steps(shown.steps)
    return VisiblePlan(asset, steps, partial=hides_a_hold or len(steps) < len(shown.steps))
