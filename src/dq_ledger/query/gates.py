"""Who is held, by the recorded decisions."""

from collections import defaultdict
from typing import Any

import duckdb
import orjson

from dq_ledger.base.times import now
from dq_ledger.ledger.decisions import Decision
from dq_ledger.ledger.holds import REMEMBERED, FailedTask, Hold, holds_of
from dq_ledger.ledger.runs import RunKey
from dq_ledger.query.database import records

_FAILED_TASKS = """
    WITH checks AS NOT MATERIALIZED (
        FROM stored.executions SEMI JOIN stored.chains ON stored.in_chain(event, chains)
        WHERE kind = 'task_run' AND dag_id IS NOT NULL AND NOT staged AND recheck IS NOT true AND recorded_at >= $since
    )
    SELECT asset, dag_id, run_id, task_id, map_index, position, recorded_at AS at
    FROM (FROM checks WHERE (blocked OR unreachable) AND {of_assets}) AS failed
    WHERE NOT EXISTS (
        FROM checks AS later
        WHERE (later.asset, later.dag_id, later.run_id) = (failed.asset, failed.dag_id, failed.run_id)
            AND later.slot = failed.slot AND later.position > failed.position
    )
    UNION
    SELECT asset, dag_id, run_id, task_id, map_index, position, since FROM open_faults
    WHERE kind IN ('died', 'failed_load', 'blocked', 'unreachable') AND dag_id IS NOT NULL
        AND (kind IN ('died', 'failed_load') OR since < $since) AND {of_assets}
    ORDER BY position
"""
# This only spares `holds_of` the decisions that cannot matter. A consumer is left out if its newest run passed each
# gate, no run had work of its own, and no producer has failed since. Of the others, it fetches the first decision, and
# all from the earliest that may still hold a run.
_DECISIONS = """
    WITH decided AS NOT MATERIALIZED (
        FROM gate_decisions WHERE dag_id IS NOT NULL AND {of_assets}
    ), failing AS (
        SELECT unnest($assets::VARCHAR[]) AS asset, unnest($times::TIMESTAMPTZ[]) AS failed_at,
            unnest($positions::BIGINT[]) AS last_failed
    ), consumer_runs AS (
        SELECT asset, dag_id, task_id, run_id, min(position) AS first,
            bool_and(coalesce(action IN ('pass', 'warn'), open)) AS passed, bool_or(len(covers) > 0) AS has_own_work,
            max((evidence ->> 'position')::BIGINT) AS seen,
            bool_or(event_starts_a_run OR json_array_length(evidence, 'runs') > 0) AS on_events
        FROM decided GROUP BY ALL
    ), unsettled AS (
        SELECT asset, dag_id FROM consumer_runs LEFT JOIN failing USING (asset) GROUP BY asset, dag_id, task_id
        HAVING NOT arg_max(passed, first) OR bool_or(has_own_work)
            OR (bool_or(on_events) AND max(last_failed) > coalesce(arg_max(seen, first), 0))
    ), gates AS (
        SELECT asset, dag_id, min(position) AS first, least(
            min(position) FILTER (NOT open AND decided_at >= $since),
            min(position) FILTER (NOT open AND position > coalesce(last_pass, 0)),
            min(position) FILTER (decided_at >= failed_at),
            max(position) FILTER (decided_at < failed_at)
        ) AS since
        FROM decided SEMI JOIN unsettled USING (asset, dag_id) LEFT JOIN failing USING (asset) LEFT JOIN (
            SELECT asset, dag_id, task_id, max(position) AS last_pass FROM decided
            WHERE action IN ('pass', 'warn') GROUP BY ALL
        ) USING (asset, dag_id, task_id)
        GROUP BY ALL HAVING since IS NOT NULL
    )
    SELECT asset, position, open, decided_at, dag_id, run_id, task_id, map_index, action, owner, waits_until, policy,
        coalesce(covers, []) AS covers, coalesce(event_starts_a_run, false) AS event_starts_a_run, reasons, evidence
    FROM gate_decisions JOIN gates USING (asset, dag_id)
    WHERE position >= since OR (position = first AND open)
    ORDER BY position
"""


def held(views: duckdb.DuckDBPyConnection, of_assets: str = "true") -> list[Hold]:
    """Each consumer run that is held by a gate on those assets, oldest first. `of_assets` is a condition in SQL."""
    moment = now()

    def rows(query: str, **values: object) -> list[dict[str, Any]]:
        sql = query.replace("{of_assets}", f"({of_assets})")
        return records(views.execute(sql, {"since": moment - REMEMBERED, **values}))

    failed: dict[str, list[FailedTask]] = defaultdict(list)
    for row in rows(_FAILED_TASKS):
        failed[row.pop("asset")].append(FailedTask(RunKey(row.pop("dag_id"), row.pop("run_id")), **row))
    earliest = [min(task.at for task in tasks) for tasks in failed.values()]
    latest = [tasks[-1].position for tasks in failed.values()]
    decisions: dict[str, list[Decision]] = defaultdict(list)
    for row in rows(_DECISIONS, assets=list(failed), times=earliest, positions=latest):
        parsed = {name: orjson.loads(row[name]) for name in ("policy", "reasons", "evidence")}
        decisions[row["asset"]].append(Decision(**row | parsed, uid=""))
    found = (hold for asset, its in decisions.items() for hold in holds_of(its, failed[asset], moment))
    return sorted(found, key=lambda hold: hold.since)
