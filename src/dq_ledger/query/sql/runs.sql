-- Results, task runs and runs. ledger/history.py defines the same for gates; a property test ties the two.

-- DuckDB does not pass a filter on several assets down into the views, so their macros take a list; NULL is all.
CREATE MACRO stored.among(asset, wanted) AS wanted::VARCHAR[] IS NULL OR asset IN wanted::VARCHAR[];

-- A later attempt supersedes an earlier one, but a staged attempt never supersedes one that is not.
CREATE MACRO stored.attempts_of(wanted) AS TABLE
SELECT executions.*,
    coalesce(position < CASE WHEN staged THEN latest ELSE latest_unstaged END, false)
    OR coalesce(NOT staged AND (dag_id, run_id) IS DISTINCT FROM latest_run AND latest_run IS NOT NULL, false) AS superseded
FROM stored.executions
LEFT JOIN (
    -- A check of the same ruleset, slice and `as_of` is a later attempt under any run id.
    SELECT asset, event >> 32 AS of_chain, subject, arg_max((dag_id, run_id), position) AS latest_run
    FROM stored.executions WHERE stored.among(asset, wanted) AND NOT staged GROUP BY ALL HAVING count(*) > 1
) AS repeated ON (repeated.asset = executions.asset AND of_chain = event >> 32 AND repeated.subject = executions.subject)
LEFT JOIN (
    -- Few slots have several attempts, so this is five times as fast as a window over all of them.
    SELECT asset, event >> 32 AS chain_id, slot,
        max(position) AS latest, max(position) FILTER (NOT staged) AS latest_unstaged
    FROM stored.executions WHERE stored.among(asset, wanted) GROUP BY ALL HAVING count(*) > 1
) AS retried ON (retried.asset = executions.asset AND chain_id = event >> 32 AND retried.slot = executions.slot)
SEMI JOIN stored.chains ON stored.in_chain(event, chains)
WHERE kind = 'task_run' AND stored.among(executions.asset, wanted);

CREATE VIEW stored.attempts AS FROM stored.attempts_of(NULL);

-- A staged task run belongs to no run. Its promotion is a second task run, whose `promotes` is the first one's position.
CREATE VIEW task_runs AS
SELECT
    asset, ruleset, dag_id, run_id, task_id, map_index, try_number, position, as_of, checked_at, score, blocked,
    superseded, staged, passed, warned, failed, errored, skipped, rows, partition, source, "table", "where",
    fail_on, unreachable, recheck, promotes, quarantine, points, points_possible, recorded_at, uid, table_version
FROM stored.attempts;

-- Superseded attempts count for `as_of` alone, so that a retry never moves a run back in time.
CREATE MACRO stored.runs_of(wanted) AS TABLE
SELECT
    asset, dag_id, run_id,
    max(as_of) AS as_of,
    max(position * live) AS position,
    max(CASE WHEN live = 1 THEN checked_at END) AS checked_at,
    sum(points * live) / nullif(sum(points_possible * live), 0) AS score,
    bool_or(blocked AND live = 1) AS blocked,
    sum(passed * live)::BIGINT AS passed,
    sum(warned * live)::BIGINT AS warned,
    sum(failed * live)::BIGINT AS failed,
    sum(errored * live)::BIGINT AS errored,
    sum(skipped * live)::BIGINT AS skipped,
    sum(live)::BIGINT AS task_runs,
    sum(points * live) AS points,
    sum(points_possible * live) AS points_possible
FROM (SELECT *, (NOT superseded)::BIGINT AS live FROM stored.attempts_of(wanted) WHERE NOT staged)
GROUP BY asset, dag_id, run_id HAVING sum(live) > 0;

CREATE VIEW runs AS FROM stored.runs_of(NULL);

-- For each ruleset, what its rules' old names have become, earliest first. A rename holds for the results before
-- `until`, so a name that is used again later is another rule, and a rename that is undone is no cycle.
CREATE VIEW stored.new_names AS
WITH RECURSIVE steps AS (
    SELECT asset, ruleset, old, new, coalesce(min(event) FILTER (reused), max(event)) AS until
    FROM stored.renames JOIN stored.chains ON stored.in_chain(event, chains)
    GROUP BY ALL
), followed AS (
    SELECT *, until AS reached FROM steps
    UNION ALL
    SELECT followed.asset, followed.ruleset, followed.old, arg_min(steps.new, (steps.until, steps.new)),
        followed.until, min(steps.until)
    FROM followed JOIN steps USING (asset, ruleset)
    WHERE steps.old = followed.new AND steps.until > followed.reached
    GROUP BY ALL
)
SELECT asset, ruleset, list({'old': old, 'until': until, 'new': new} ORDER BY until, reached DESC, new) AS names
FROM followed
GROUP BY ALL;

CREATE VIEW rule_history AS
SELECT
    asset, ruleset, rule,
    CASE WHEN names IS NULL THEN rule_uid ELSE coalesce(
        list_filter(names, lambda name: name.old = results.rule_uid AND results.event < name.until)[1].new, rule_uid
    ) END AS rule_uid,
    status, observed, observed_text, expected, severity, dimension, message, checked_at, as_of,
    dag_id, run_id, task_id, map_index, try_number, position, line, superseded, staged, partition,
    "check", "column", weight, enforce, owner, response, duration_ms, failing_sql, previous_name, definition,
    low, high
FROM stored.results
JOIN (FROM stored.attempts LEFT JOIN stored.new_names USING (asset, ruleset)) USING (event);

-- `unfinished`: a check of the input was still to come when the build read it.
CREATE VIEW lineage_edges AS
SELECT
    asset, position, upstream, inputs.first AS upstream_from, inputs.last AS upstream_position, inferred, inherited,
    unfinished, kind, dag_id, run_id, task_id, as_of, coalesce(staged, false) AS staged, view
FROM stored.inputs JOIN stored.executions USING (event) SEMI JOIN stored.chains ON stored.in_chain(event, chains);
