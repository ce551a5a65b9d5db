"""One asset: what is wrong with it now, and its history."""

from contextlib import suppress

from fastapi import APIRouter, Request, Response
from markupsafe import Markup

from dq_ledger.errors import LedgerDamageError
from dq_ledger.ledger.profiles import ProfileEvent, newest_profile
from dq_ledger.links import run_path
from dq_ledger.query.database import literals
from dq_ledger.text import score_text
from dq_ledger.web import graph
from dq_ledger.web.charts import Point, chart
from dq_ledger.web.decisions import gates
from dq_ledger.web.rendering import MISSED, RANK, Span, render, root, verdict
from dq_ledger.web.sight import Row, Seen, Sight

router = APIRouter()
_GRID_RUNS, _GRID_RULES, _MISSES, _WAIVERS = 30, 60, 20, 20

_VERDICTS = ("blocked", "failed")


@router.get("/assets/{asset:path}")
def asset(request: Request, sight: Seen, asset: str, runs: Span = "90") -> Response:
    mine = sight.require(asset)
    status = next(iter(sight.rows(f"FROM asset_status WHERE {mine}")), None)
    history = _runs(sight, mine, int(runs))
    shown = [run for run in history if run["place"] <= int(runs)]
    columns, current = shown[-_GRID_RUNS:], [run for run in history if run["current"]]
    results = _results(sight, mine, [*columns, *current])
    current_keys = set(map(_key, current))
    faults = sight.rows(f"FROM open_faults WHERE {mine} ORDER BY blocks DESC, as_of DESC, position")
    warnings = [row for row in results if _key(row) in current_keys and row["enforce"] and row["status"] == "warn"]
    failing = [row | {"status": "fail", "observed_text": row["observed"]} for row in faults if row["kind"] in _VERDICTS]
    misses = [*failing, *warnings]
    unchecked = {(row["kind"], row["slice"], _key(row)): row for row in faults if row["kind"] not in _VERDICTS}
    rules, consumers = _grid(results, columns), gates(sight, mine)
    thresholds = sorted({float(gate["min_score"]) for gate in consumers if gate["min_score"]})
    waivers = sight.rows(f"FROM waivers WHERE {mine} ORDER BY active DESC, granted_at DESC")
    return render(
        request,
        "asset",
        asset=asset,
        status=status,
        damage=sight.rows(f"FROM ledger_damage WHERE {mine} LIMIT 5"),
        misses=sorted(misses, key=lambda row: RANK[row["status"]])[:_MISSES],
        unchecked=list(unchecked.values())[:_MISSES],
        more_misses=len(misses[_MISSES:]) + max(len(unchecked) - _MISSES, 0),
        tainted_by=list(filter(sight.sees, status["tainted_by"])) if status else [],
        chart=_chart(root(request), asset, shown, thresholds),
        thresholds=thresholds,
        span=runs,
        columns=columns,
        rules=rules[:_GRID_RULES],
        more_rules=len(rules[_GRID_RULES:]),
        gates=consumers,
        waivers=[waiver for waiver in waivers if sight.sees_dag(waiver["dag_id"])][:_WAIVERS],
        graph=graph.lineage(sight, asset),
        box=(graph.WIDTH, graph.HEIGHT),
        profile=_profile(sight, asset),
    )


def _key(row: Row) -> tuple[str | None, str]:
    return row["dag_id"], row["run_id"]


def _misses(result: Row) -> bool:
    return result["status"] in MISSED


def _runs(sight: Sight, mine: str, last: int) -> list[Row]:
    """The last runs and each ruleset's newest, oldest first."""
    return sight.rows(f"""
        WITH live AS (
            SELECT list_transform(rulesets, lambda newest: (newest.dag_id, newest.run_id))
            FROM stored.chains WHERE {mine} AND stream = 'runs'
        )
        SELECT dag_id, run_id, as_of, score, blocked, failed, errored, warned,
            row_number() OVER (ORDER BY as_of DESC, position DESC) AS place,
            list_contains((FROM live), (dag_id, run_id)) AS current
        FROM runs WHERE {mine} QUALIFY place <= {last} OR current ORDER BY place DESC
    """)


def _results(sight: Sight, mine: str, runs: list[Row]) -> list[Row]:
    return sight.rows(f"""
        SELECT dag_id, run_id, ruleset, rule, rule_uid, status, enforce, observed_text, expected, message, owner,
            response
        FROM rule_history
        WHERE {mine} AND run_id IN {literals({run["run_id"] for run in runs})} AND NOT superseded AND NOT staged
        ORDER BY position DESC, line
    """)


def _grid(results: list[Row], runs: list[Row]) -> list[Row]:
    """A row for each rule, with its worst result in each run. The rules that missed most lately come first."""
    places = {_key(run): place for place, run in enumerate(runs)}
    rules: dict[tuple[str, str], Row] = {}
    for result in results:
        if (place := places.get(_key(result))) is not None:
            key = result["ruleset"], result["rule_uid"]
            rule = rules.get(key) or rules.setdefault(key, {**result, "cells": [None] * len(runs), "missed": -1})
            known = rule["cells"][place]
            rule["cells"][place] = known if known and RANK[known["status"]] <= RANK[result["status"]] else result
            rule["missed"] = max(rule["missed"], place if _misses(result) else -1)
    return sorted(rules.values(), key=lambda rule: -rule["missed"])


def _chart(base: str, asset: str, runs: list[Row], thresholds: list[float]) -> Markup | None:
    points = [
        Point(
            run["as_of"],
            run["score"],
            verdict(run),
            f"{run['run_id']}: {score_text(run['score'])}, {verdict(run)}",
            base + run_path(asset, *_key(run)),
        )
        for run in runs
    ]
    lines = [("bound", [(point.at, score) for point in (*points[:1], *points[-1:])]) for score in thresholds]
    return chart(points, lines, of_scores=True)


def _profile(sight: Sight, asset: str) -> ProfileEvent | None:
    # A damaged profile is for `dq verify` to report; it must not take the asset's page with it.
    with suppress(LedgerDamageError):
        event = newest_profile(sight.ledger, asset)
        return event if event and sight.sees_dag(event.dag_id) else None
    return None
