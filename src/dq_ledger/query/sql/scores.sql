-- Scores over time, in all and by dimension.

CREATE VIEW asset_scores AS
SELECT * EXCLUDE (runs_in_window) RENAME (min_last_n AS min_last_3, mean_last_n AS mean_last_3) FROM rolling_scores(3);

CREATE VIEW dimension_scores AS
SELECT
    asset, dag_id, run_id, as_of, position, dimension, sum(points) / sum(points_possible) AS score,
    sum(points) AS points, sum(points_possible) AS points_possible
FROM stored.dimensions JOIN (
    -- Runs as in `runs`, each with the attempts that count. A join to that view would read the attempts twice.
    SELECT asset, dag_id, run_id, max(as_of) AS as_of, max(position) FILTER (NOT superseded) AS position,
        unnest(list(event) FILTER (NOT superseded)) AS event
    FROM stored.attempts WHERE NOT staged GROUP BY asset, dag_id, run_id
) USING (event)
GROUP BY ALL;
