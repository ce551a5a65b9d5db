-- How each asset stands now.

CREATE VIEW ledger_damage AS
SELECT asset, stream, fault.first AS first_position, fault.last AS last_position, fault.path, fault.problem
FROM (SELECT asset, stream, unnest(damage) AS fault FROM stored.chains);

-- The rulesets that have not ended, each with its newest scored run.
CREATE VIEW live_rulesets AS
SELECT asset, unnest(rulesets, recursive := true) FROM stored.chains;

-- The faults that are open and not waived.
CREATE VIEW open_faults AS FROM stored.faults;

-- For each asset that was built from bad data, the faults behind it.
CREATE VIEW taints AS FROM stored.taints;

-- The scores of `asset_status` for a list of assets, or for all if it is NULL. status.py keeps them.
CREATE MACRO stored.status_of(wanted) AS TABLE
WITH sound_runs AS MATERIALIZED (
    SELECT *, row_number() OVER newest_first AS place,
        epoch_us(first(as_of) OVER newest_first) - epoch_us(as_of) AS age
    FROM (
        -- A run from the future came from a wrong clock, and is the newest only until the next is recorded.
        FROM stored.runs_of(wanted) QUALIFY as_of <= now() OR position = max(position) OVER (PARTITION BY asset)
    )
    WHERE asset NOT IN (SELECT asset FROM ledger_damage WHERE stream = 'runs')
    WINDOW newest_first AS (PARTITION BY asset, score IS NULL ORDER BY as_of DESC, position DESC)
), newest AS (
    FROM sound_runs WHERE place = 1
    QUALIFY row_number() OVER (PARTITION BY asset ORDER BY as_of DESC, position DESC) = 1
), recent AS (
    FROM sound_runs WHERE score IS NOT NULL AND (place <= 3 OR age < stored.days(30))
), shares AS (
    -- The recent runs' points: in all, where the dimension is NULL, and by dimension.
    SELECT asset, place, age, NULL AS dimension, points, points_possible FROM recent
    UNION ALL
    SELECT asset, place, age, dimension, sum(dimensions.points), sum(dimensions.points_possible)
    FROM stored.dimensions JOIN (
        SELECT event, asset, place, age FROM stored.attempts_of(wanted) AS attempts JOIN recent USING (asset, run_id)
        WHERE attempts.dag_id IS NOT DISTINCT FROM recent.dag_id AND NOT superseded AND NOT staged
    ) USING (event)
    GROUP BY ALL
), rolling AS MATERIALIZED (
    SELECT asset, dimension, {
        'score': arg_min(score, place),
        'min_last_3': min(score) FILTER (last_3),
        'mean_last_3': stored.mean(sum(whole) FILTER (last_3), sum(rest) FILTER (last_3), count(*) FILTER (last_3)),
        'mean_7d': stored.mean(sum(whole) FILTER (week), sum(rest) FILTER (week), count(*) FILTER (week)),
        'mean_30d': stored.mean(sum(whole) FILTER (month), sum(rest) FILTER (month), count(*) FILTER (month))
    } AS scores
    FROM (
        SELECT *, points / points_possible AS score,
            stored.whole(points, points_possible) AS whole, stored.rest(points, points_possible) AS rest,
            place <= 3 AS last_3, age < stored.days(7) AS week, age < stored.days(30) AS month
        FROM shares
    )
    GROUP BY asset, dimension
), by_dimension AS (
    SELECT asset, map_from_entries(list_sort(list((dimension, scores)))) AS dimensions
    FROM rolling WHERE dimension IS NOT NULL GROUP BY asset
), trends AS (
    SELECT asset, list_transform(list_reverse_sort(list((place, score))), lambda run: run[2]) AS trend
    FROM sound_runs WHERE score IS NOT NULL AND place <= 20 GROUP BY asset
), warnings AS (
    SELECT asset, list_sort(list({'status': 'warn', 'ruleset': live.ruleset, 'run_id': run_id})) AS warnings
    FROM live_rulesets AS live JOIN stored.attempts_of(wanted) AS its USING (asset, ruleset, run_id)
    WHERE live.dag_id IS NOT DISTINCT FROM its.dag_id AND NOT superseded AND NOT staged AND warned > 0
    GROUP BY asset
)
SELECT
    asset, len(damage) > 0 AS damaged, scores IS NOT NULL AS scored, coalesce(warnings, []) AS warnings,
    dag_id, run_id, as_of, position, checked_at, score, blocked, passed, warned, failed, errored, skipped,
    scores.min_last_3, scores.mean_last_3, scores.mean_7d, scores.mean_30d, dimensions, trend
FROM stored.chains
LEFT JOIN newest USING (asset)
LEFT JOIN (FROM rolling WHERE dimension IS NULL) USING (asset)
LEFT JOIN by_dimension USING (asset)
LEFT JOIN trends USING (asset)
LEFT JOIN warnings USING (asset)
WHERE stream = 'runs' AND stored.among(asset, wanted);
