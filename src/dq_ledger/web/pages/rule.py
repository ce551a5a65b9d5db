"""One rule: its observed value over time against its bounds, and how its definition changed."""

from contextlib import suppress
from datetime import datetime
from itertools import pairwise
from typing import Any

import orjson
from fastapi import APIRouter, Request, Response
from markupsafe import Markup

from dq_ledger.alerts.links import run_path
from dq_ledger.errors import DQError
from dq_ledger.query.database import literal, literals
from dq_ledger.rules.rule import Condition, DQRule
from dq_ledger.web.charts import ChartPoint, Line, chart
from dq_ledger.web.faults import open_faults
from dq_ledger.web.rendering import MISSED, RANK, Span, render, root
from dq_ledger.web.viewer import CurrentViewer, Row, equals, not_found

router = APIRouter()
_LISTED = 400
# A greater bound is no float.
_FAR = 10**300
Edges = tuple[float | None, float | None]


@router.get("/rule")
def rule(request: Request, viewer: CurrentViewer, asset: str, ruleset: str, rule: str, runs: Span = "90") -> Response:
    history = f"rule_history WHERE {viewer.require(asset)} AND {equals(ruleset=ruleset)}"
    # A link may be older than a rename. A name that a rule has now comes before one that another had once.
    name = literal(rule)
    meant = viewer.rows(f"""
        SELECT rule_uid, NOT staged AS published FROM {history} AND {name} IN (rule_uid, rule)
        ORDER BY rule_uid = {name} DESC, published DESC, position DESC LIMIT 1
    """)
    if not meant:
        raise not_found("rule")
    counted = "NOT superseded AND NOT staged" if meant[0]["published"] else "true"
    of_rule = equals(rule_uid=meant[0]["rule_uid"])
    faults = open_faults(viewer, f"{equals(asset=asset, ruleset=ruleset)} AND {of_rule}")
    at_fault = equals(position=[fault["position"] for fault in faults])
    # A run has a result for each partition or mapped task. All that missed are fetched, and of the rest one.
    found = viewer.rows(f"""
        FROM (
            SELECT *, dense_rank() OVER (ORDER BY run_as_of DESC, run_position DESC) AS place FROM (
                SELECT rule, "check", dag_id, run_id, task_id, map_index, as_of, position, partition, status, observed,
                    observed_text, expected, low, high, message, severity, dimension, enforce, owner, response,
                    failing_sql, definition, {at_fault} AS is_open,
                    max(as_of) OVER run AS run_as_of, max(position) OVER run AS run_position,
                    count(*) OVER moment AS results,
                    count(*) FILTER (status IN {literals(MISSED)}) OVER moment AS missed,
                    row_number() OVER (moment ORDER BY list_position({literals(RANK)}, status), position DESC) AS nth
                FROM {history} AND {of_rule} AND {counted}
                WINDOW run AS (PARTITION BY dag_id, run_id), moment AS (PARTITION BY dag_id, run_id, as_of)
            )
        )
        WHERE is_open OR (place <= {int(runs)} AND (nth = 1 OR status IN {literals(MISSED)}))
        ORDER BY place, as_of DESC, nth
    """)
    if not found:
        raise not_found("rule")
    definitions = {text: orjson.loads(text or "{}") for text in {result["definition"] for result in found}}
    conditions = {text: _conditions(definition) for text, definition in definitions.items()}
    for result in found:
        result["conditions"], result["definition"] = conditions[result["definition"]], definitions[result["definition"]]
    results = [result for result in found if result["place"] <= int(runs)]
    worst = sorted((result for result in results if result["nth"] == 1), key=lambda result: result["as_of"])
    changes, misses = _changes(worst), [result for result in found if result["status"] in MISSED]
    current = [result for result in found if result["place"] == 1 or result["is_open"]]
    current.sort(key=lambda result: RANK[result["status"]])
    now = [result for result in current if result["status"] in MISSED]
    newest = min((result for result in found if result["place"] == 1), key=lambda result: RANK[result["status"]])
    damaged = viewer.rows(f"FROM ledger_damage WHERE {equals(asset=asset, stream='runs')}")
    return render(
        request,
        "rule",
        asset=asset,
        ruleset=ruleset,
        status="damaged" if damaged else current[0]["status"],
        newest=newest,
        definition={key: _text(value) for key, value in newest["definition"].items()},
        results=results[:_LISTED],
        more_results=len(results[_LISTED:]),
        missed=sum(result["missed"] for result in worst),
        total=sum(result["results"] for result in worst),
        misses=now or misses[:1],
        misses_now=bool(now),
        fault_ids={fault["position"]: fault["id"] for fault in faults},
        waivers=viewer.waivers(f"{equals(asset=asset, rule=[newest['rule'], meant[0]['rule_uid']])} AND active"),
        changes=changes[::-1],
        chart=_chart(root(request), asset, worst, changes),
        span=runs,
    )


def _text(value: Any) -> str:
    return value if isinstance(value, str) else "not set" if value is None else orjson.dumps(value).decode()


def _changes(results: list[Row]) -> list[Row]:
    """The results that were the first of a new definition, in the order in which they were recorded."""
    changes = []
    for before, after in pairwise(sorted(results, key=lambda result: result["position"])):
        old, new = before["definition"], after["definition"]
        if keys := [key for key in {**old, **new} if old.get(key) != new.get(key)]:
            changes.append({**after, "changed": [(key, _text(old.get(key)), _text(new.get(key))) for key in keys]})
    return changes


def _conditions(definition: dict[str, Any]) -> tuple[Condition | None, Condition | None]:
    """The bound and the warning bound on a rule's observed value."""
    if definition.get("group_by"):  # The value is a count of groups that miss.
        return Condition(equal_to=0), None
    # Another tool's results may have any definition.
    with suppress(DQError, ValueError, TypeError):
        rule = DQRule(**definition)
        return rule.bound, rule.warn_condition
    with suppress(ValueError):
        return Condition.model_validate(definition.get("condition")), None
    return None, None


def _edges(condition: Condition | None) -> Edges:
    edges = condition.edges if condition else ()
    numbers = [(sign, float(max(-_FAR, min(edge, _FAR)))) for sign, edge in edges if not isinstance(edge, datetime)]
    lows, highs = ([edge for sign, edge in numbers if side in sign] for side in "><")
    return max(lows, default=None), min(highs, default=None)


def _bounds(result: Row) -> Edges:
    """The lowest and the highest value that would have passed: what the rule learned, or else what it was told."""
    if result["low"] is None:
        return _edges(result["conditions"][0])
    direction = result["definition"].get("direction")
    return None if direction == "up" else result["low"], None if direction == "down" else result["high"]


def _chart(base: str, asset: str, results: list[Row], changes: list[Row]) -> Markup | None:
    points = [
        ChartPoint(
            result["as_of"],
            result["observed"],
            result["status"],
            f"{result['run_id']}: {result['observed_text'] or result['message']}, {result['status']}",
            base + run_path(asset, result["dag_id"], result["run_id"]),
        )
        for result in results
    ]
    lines: list[Line] = []
    soft = [_edges(result["conditions"][1]) for result in results]
    for name, edges in (("bound", list(map(_bounds, results))), ("soft", soft)):
        # An exact bound is both the lowest and the highest, and is drawn once.
        for side in dict.fromkeys(zip(*edges, strict=True)):
            corners = list(zip((point.at for point in points), side, strict=True))
            steps = [corner for (_, held), (at, new) in pairwise(corners) for corner in ((at, held), (at, new))]
            lines += [(name, [corners[0], *steps])] if any(value is not None for value in side) else []
    return chart(points, lines, [change["as_of"] for change in changes])
