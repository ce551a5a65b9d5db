"""One asset: what is wrong with it now, and its history."""

from contextlib import suppress

from fastapi import APIRouter, Request, Response
from markupsafe import Markup

from dq_ledger.alerts.links import run_path
from dq_ledger.base.text import score_text
from dq_ledger.base.times import now
from dq_ledger.errors import LedgerDamageError
from dq_ledger.ledger.ancestors import Edge, LineageTooLargeError, taint_of
from dq_ledger.ledger.profiles import ProfileEvent, newest_profile
from dq_ledger.ledger.reader import Reader
from dq_ledger.ledger.runs import Fault
from dq_ledger.query.database import literals
from dq_ledger.query.gauges import statuses
from dq_ledger.web import graph
from dq_ledger.web.charts import ChartPoint, chart
from dq_ledger.web.decisions import gates
from dq_ledger.web.faults import group_faults, open_faults, plan
from dq_ledger.web.rendering import MISSED, RANK, Span, render, root, verdict
from dq_ledger.web.viewer import CurrentViewer, Row, Viewer, equals, not_found

router = APIRouter()
_GRID_RUNS, _GRID_RULES, _SLICES, _LISTED = 30, 60, 60, 20


@router.get("/assets/{asset:path}")
def asset(request: Request, viewer: CurrentViewer, asset: str, runs: Span = "90") -> Response:
    if not viewer.may_read(asset) or not (
        asset in viewer.recorded or _is_input(viewer, asset) or _profile(viewer, asset)
    ):
        raise not_found("asset")
    return _page(request, viewer, asset, runs)


@router.get("/airflow-asset")
def airflow_asset(request: Request, viewer: CurrentViewer, id: str, runs: Span = "90") -> Response:
    """The tab on Airflow's page of an asset, which may never have been checked."""
    name = viewer.airflow.asset_name(id) if viewer.airflow else None
    if name is None or not viewer.may_read(name):
        raise not_found("asset")
    return _page(request, viewer, name, runs)


def _page(request: Request, viewer: Viewer, asset: str, runs: Span) -> Response:
    mine = equals(asset=asset)
    taints = viewer.rows(f"FROM taints WHERE {mine} ORDER BY len(path) DESC, upstream, rule")
    faults = open_faults(viewer, mine)
    holds = viewer.holds() if faults else viewer.holds(mine)
    own_holds = [hold for hold in holds if hold.asset == asset]
    status = next(iter(viewer.rows(f"FROM {statuses(own_holds)} WHERE {mine}")), None)
    history = _runs(viewer, mine, int(runs))
    shown = [run for run in history if run["place"] <= int(runs)]
    columns, current = shown[-_GRID_RUNS:], [run for run in history if run["current"]]
    results = _results(viewer, mine, [*columns, *current])
    current_keys = set(map(_key, current))
    rules, consumers = _grid(results, columns), gates(viewer, mine)
    thresholds = sorted({float(gate["min_score"]) for gate in consumers if gate["min_score"]})
    causes = [row for row in taints if all(map(viewer.may_read, row["path"])) and viewer.may_read_dag(row["dag_id"])]
    return render(
        request,
        "asset",
        asset=asset,
        status=status,
        damage=viewer.rows(f"FROM ledger_damage WHERE {mine}"),
        problems=group_faults(viewer, faults, holds),
        warned=[row for row in results if _key(row) in current_keys and row["enforce"] and row["status"] == "warn"],
        taints=list({(row["upstream"], row["rule"]): row for row in causes}.values()),
        hidden_taint=len(causes) < len(taints),
        holds=own_holds,
        plan=plan(viewer, asset) if taints or own_holds or any(each["blocks"] for each in faults) else None,
        most=_LISTED,
        slices=_slices(viewer, asset, faults, is_tainted=bool(taints)),
        most_slices=_SLICES,
        chart=_chart(root(request), asset, shown, thresholds),
        thresholds=thresholds,
        span=runs,
        columns=columns,
        rules=rules[:_GRID_RULES],
        more_rules=len(rules[_GRID_RULES:]),
        several_rulesets=len({rule["ruleset"] for rule in rules}) > 1,
        gates=consumers,
        waivers=viewer.waivers(mine),
        graph=graph.lineage(viewer, asset),
        box=(graph.WIDTH, graph.HEIGHT),
        profile=_profile(viewer, asset),
    )


def _is_input(viewer: Viewer, asset: str) -> bool:
    built = viewer.rows(f"SELECT DISTINCT asset FROM lineage_edges WHERE {equals(upstream=asset)}")
    return any(viewer.may_read(row["asset"]) for row in built)


def _slices(viewer: Viewer, asset: str, faults: list[Row], *, is_tainted: bool) -> list[Row]:
    """The newest slices and all with a fault, oldest first, each as it stands now. Nothing if there is only one."""
    at_fault = {fault["position"]: fault for fault in sorted(faults, key=lambda fault: fault["blocks"])}
    slices = viewer.rows(f"""
        SELECT partition, "where", coalesce("table", source) AS place, max(as_of) AS as_of, list(position) AS positions,
            arg_max({{'dag_id': dag_id, 'run_id': run_id, 'rows': rows}}, position) AS newest,
            bool_or(blocked OR failed + errored > 0) AS ever_failed, bool_or(is_last AND warned > 0) AS warns,
            bool_or(is_last AND (blocked OR failed + errored > 0)) AS fails, bool_or(is_last AND score >= 0) AS scored,
            count(*) OVER () AS total
        FROM (
            SELECT *,
                position = max(position) OVER (PARTITION BY partition, "where", "table", source, ruleset) AS is_last
            FROM task_runs WHERE {equals(asset=asset)} AND NOT staged
        )
        GROUP BY partition, "where", "table", source
        QUALIFY row_number() OVER (ORDER BY max(as_of) DESC, partition DESC, max(position) DESC) <= {_SLICES}
            OR bool_or({equals(position=list(at_fault))})
        ORDER BY as_of, partition, max(position)
    """)
    tainted = _tainted(viewer, asset) if is_tainted and slices[1:] else []
    for each in slices:
        its = [at_fault.pop(position) for position in each["positions"] if position in at_fault]
        each["fault"] = max(its, key=lambda fault: fault["blocks"], default=None)
        # What failed, and has no open fault, was waived or has since passed with the whole table.
        failure = "closed" if each["fails"] else "mended" if each["ever_failed"] else None
        each["state"] = failure or ("warn" if each["warns"] else "pass" if each["scored"] else "skipped")
        if any(_is_built(each, rows) for rows in tainted):
            each["state"] = "tainted"
    # A check that died, or a load that failed, has no results.
    unchecked = (fault for fault in at_fault.values() if fault["kind"] != "overdue")
    slices += [{**fault, "fault": fault, "where": fault["slice"], "place": None, "total": 0} for fault in unchecked]
    return sorted(slices, key=lambda each: each["as_of"]) if slices[1:] else []


def _tainted(viewer: Viewer, asset: str) -> list[Fault]:
    """The builds whose inputs had a fault that still counts."""
    reader, moment, found = Reader(viewer.ledger), now(), []
    with suppress(LedgerDamageError, LineageTooLargeError):
        history = reader.history(asset)
        for build in reader.unwaived(asset, history.faults(history.head).values(), moment):
            behind = taint_of(reader, asset, [Edge(build.pin, build)], moment) if build.pin else ()
            if any(fault is None or fault.kind != "failed" for _, fault in behind):
                found.append(build)
    return found


def _is_built(checked: Row, build: Fault) -> bool:
    """Whether the build may have written the slice. One that names no rows may have written any."""
    rows = build.slice
    if rows.as_of:
        return bool(checked["as_of"] == rows.as_of)
    where = " ".join((checked["where"] or "").split())
    same_place = not rows.has_address or checked["place"] == (rows.table or rows.source)
    return same_place and rows.partition in (None, checked["partition"]) and rows.where in (None, where)


def _key(row: Row) -> tuple[str | None, str]:
    return row["dag_id"], row["run_id"]


def _misses(result: Row) -> bool:
    return result["status"] in MISSED


def _runs(viewer: Viewer, mine: str, last: int) -> list[Row]:
    """The last runs and each ruleset's newest, oldest first."""
    return viewer.rows(f"""
        WITH live AS (
            SELECT list_transform(rulesets, lambda newest: (newest.dag_id, newest.run_id))
            FROM stored.chains WHERE {mine} AND stream = 'runs'
        )
        SELECT dag_id, run_id, as_of, score, blocked, failed, errored, warned,
            row_number() OVER (ORDER BY as_of DESC, position DESC) AS place,
            list_contains((FROM live), (dag_id, run_id)) AS current
        FROM runs WHERE {mine} QUALIFY place <= {last} OR current ORDER BY place DESC
    """)


def _results(viewer: Viewer, mine: str, runs: list[Row]) -> list[Row]:
    return viewer.rows(f"""
        SELECT dag_id, run_id, ruleset, rule, rule_uid, status, enforce, observed_text, expected, message, owner,
            response, partition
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
        ChartPoint(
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


def _profile(viewer: Viewer, asset: str) -> ProfileEvent | None:
    # A damaged profile is for `dq verify` to report; it must not take the asset's page with it.
    with suppress(LedgerDamageError):
        event = newest_profile(viewer.ledger, asset)
        return event if event and viewer.may_read_dag(event.dag_id) else None
    return None
