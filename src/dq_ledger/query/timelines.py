"""One asset's newest runs, and one rule's newest results, oldest first."""

from typing import Any

import duckdb

from dq_ledger.base.names import suggestion
from dq_ledger.errors import DQError
from dq_ledger.query.database import literal, records


def runs(connection: duckdb.DuckDBPyConnection, asset: str, last: int) -> list[dict[str, Any]]:
    """The runs with their rolling scores, and the names of the rules that missed."""
    query = f"""
        WITH shown AS (
            SELECT runs.* EXCLUDE (points, points_possible), min_last_3, mean_last_3, mean_7d, mean_30d
            FROM runs JOIN (FROM asset_scores WHERE asset = {literal(asset)}) USING (asset, position)
            WHERE asset = {literal(asset)} ORDER BY runs.as_of DESC, position DESC LIMIT {last}
        ), missed AS (
            SELECT dag_id AS dag, run_id AS run, status, rule FROM rule_history
            WHERE asset = {literal(asset)} AND status <> 'pass' AND enforce AND NOT superseded AND NOT staged
        )
        SELECT shown.*,
            coalesce(list_sort(list(DISTINCT rule) FILTER (status IN ('fail', 'error'))), []) AS failed_rules,
            coalesce(list_sort(list(DISTINCT rule) FILTER (status = 'warn')), []) AS warned_rules
        FROM shown LEFT JOIN missed ON run = run_id AND dag IS NOT DISTINCT FROM dag_id
        GROUP BY ALL ORDER BY as_of, position
    """
    return records(connection.execute(query))


def results(connection: duckdb.DuckDBPyConnection, asset: str, rule: str, last: int) -> list[dict[str, Any]]:
    """The results that count of the rule with that id or name, in each ruleset, under all its names."""
    of_asset = f"rule_history WHERE asset = {literal(asset)} AND NOT superseded AND NOT staged"
    names = connection.execute(f"SELECT DISTINCT ruleset, rule_uid, rule FROM {of_asset}").fetchall()
    # A name that a rule has now comes before one that another had once.
    meant = {row[:2] for row in names if row[1] == rule} or {row[:2] for row in names if row[2] == rule}
    if not meant:
        known = sorted({uid for _, uid, _ in names})
        listed = f"its rules are {', '.join(known[:20])}{', ...' if known[20:] else ''}" if known else "it has none"
        raise DQError(f"{asset!r} has no rule {rule!r}{suggestion(rule, known)}; {listed}")
    pairs = ", ".join(f"({literal(ruleset)}, {literal(uid)})" for ruleset, uid in meant)
    query = f"""
        SELECT asset, ruleset, rule, rule_uid, dag_id, run_id, task_id, partition, as_of, checked_at, position,
            status, enforce, observed, observed_text, expected, message
        FROM {of_asset} AND (ruleset, rule_uid) IN ({pairs})
        QUALIFY row_number() OVER (PARTITION BY ruleset, rule_uid ORDER BY as_of DESC, position DESC) <= {last}
        ORDER BY as_of, position
    """
    return records(connection.execute(query))
