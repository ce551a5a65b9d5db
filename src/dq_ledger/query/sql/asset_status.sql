-- Each asset's scores, with the status that its open faults give it.
-- For a damaged asset the scores are NULL. A dimension's rolling scores cover only the runs that score it.

CREATE VIEW asset_status AS
WITH faults AS (
    SELECT DISTINCT asset, ruleset, run_id, CASE
        WHEN kind IN ('blocked', 'unreachable') THEN 'blocked' WHEN kind = 'failed' THEN 'fail'
        WHEN kind = 'overdue' THEN 'overdue' ELSE 'unchecked'
    END AS status
    FROM open_faults
), found AS (
    SELECT asset, list(DISTINCT status) AS statuses,
        list_sort(list({'status': status, 'ruleset': ruleset, 'run_id': run_id})) AS faults
    FROM faults GROUP BY asset
), tainted AS (
    SELECT asset, list_sort(list(DISTINCT upstream)) AS tainted_by FROM taints GROUP BY asset
)
SELECT
    asset,
    CASE
        WHEN damaged THEN 'damaged'
        WHEN 'blocked' IN statuses THEN 'blocked'
        WHEN 'unchecked' IN statuses THEN 'unchecked'
        WHEN tainted_by IS NOT NULL THEN 'tainted'
        WHEN 'overdue' IN statuses THEN 'overdue'
        WHEN NOT scored THEN 'unchecked'
        WHEN 'fail' IN statuses THEN 'fail'
        WHEN len(warnings) > 0 THEN 'warn'
        ELSE 'pass'
    END AS status,
    status.* EXCLUDE (asset, damaged, scored, warnings),
    coalesce(faults, []) || list_distinct(warnings) AS at_fault,
    coalesce(tainted_by, []) AS tainted_by,
    coalesce(data_as_of, as_of) AS data_as_of, overdue_at
FROM stored.status AS status
LEFT JOIN found USING (asset) LEFT JOIN tainted USING (asset) LEFT JOIN stored.arrivals USING (asset)
WHERE run_id IS NOT NULL OR damaged OR faults IS NOT NULL OR tainted_by IS NOT NULL;
