"""An event as rows of the tables in sql/tables.sql."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from dq_ledger.base import scoring
from dq_ledger.ledger.decisions import Decision
from dq_ledger.ledger.events import Event
from dq_ledger.ledger.format1 import upgraded
from dq_ledger.ledger.runs import Lineage, Result, TaskRun
from dq_ledger.ledger.waivers import Revocation, WaiversEvent

TABLES = ("executions", "results", "dimensions", "renames", "inputs", "decisions", "waivers")

Rows = Iterator[tuple[str, dict[str, Any]]]


def event_number(chain_id: int, position: int) -> int:
    """The key that all of an event's rows share."""
    return chain_id << 32 | position


def rows(event: Event) -> Rows:
    """Each row with its table's name. An event of a kind that no view shows has none."""
    if isinstance(event, TaskRun | Lineage):
        row = event.model_dump(mode="json", exclude={"results", "carry", "inputs", "queries", "wiring"})
        known = upgraded(event.model_copy(update={"results": ()})) if event.format_version == 1 else event
        yield "executions", row | {"subject": known.subject if isinstance(known, TaskRun) else None}
        for pin in event.inputs:
            flags = {"inherited": event.inputs_inherited, "unfinished": bool(pin.unfinished_runs)}
            yield (
                "inputs",
                {"upstream": pin.asset, "first": pin.first, "last": pin.last, "inferred": pin.inferred, **flags},
            )
    if isinstance(event, TaskRun):
        yield from _results(event)
    elif isinstance(event, Decision):
        codes = list(dict.fromkeys(reason.code for reason in event.reasons))
        yield "decisions", {**event.model_dump(mode="json"), "codes": codes}
    elif isinstance(event, WaiversEvent):
        header = event.model_dump(mode="json", exclude={"standing"})
        for waiver in event.standing:
            yield "waivers", {**header, **waiver.model_dump(mode="json", exclude={"position"}), "kind": "waiver"}
        if isinstance(event, Revocation):
            yield "waivers", {**header, "id": event.waiver_id}


def _results(task_run: TaskRun) -> Rows:
    dimensions: dict[str, list[Result]] = defaultdict(list)
    uids = {result.rule_uid for result in task_run.results}
    for line, result in enumerate(task_run.results, 1):
        learned = {end: value for end in ("low", "high") if isinstance(value := (result.state or {}).get(end), float)}
        yield "results", {**vars(result), **learned, "line": line}
        if result.dimension:
            dimensions[result.dimension].append(result)
        if (old := result.previous_name) and old != result.rule_uid:
            yield "renames", {"ruleset": task_run.ruleset, "old": old, "new": result.rule_uid, "reused": old in uids}
    for dimension, results in dimensions.items():
        points, possible = scoring.points(results)
        if possible:
            yield "dimensions", {"dimension": dimension, "points": points, "points_possible": possible}
