-- What gates decided, and what they were told to overlook.

CREATE VIEW gate_decisions AS
SELECT asset, open, decided_at, dag_id, run_id, task_id, map_index, action, codes, message, policy, reasons, "window",
    waived, evidence, event_starts_a_run, covers, owner, waits_until, position, uid
FROM stored.decisions SEMI JOIN stored.chains ON stored.in_chain(event, chains);

-- Each event lists the waivers that stand after it, so a waiver is known even when its own grant has expired.
CREATE VIEW waivers AS
WITH events AS (
    SELECT waivers.*, position = chains.last AS newest
    FROM stored.waivers JOIN stored.chains ON stored.in_chain(event, chains)
), granted AS (
    SELECT asset, id, rule, dag_id, run_id, reason, "by" AS granted_by, granted_at, expires_at, before,
        bool_or(newest) AS standing
    FROM events WHERE kind = 'waiver'
    GROUP BY ALL
), revoked AS (
    SELECT asset, id, min(recorded_at) AS revoked_at, arg_min("by", position) AS revoked_by
    FROM events WHERE kind = 'revocation'
    GROUP BY ALL
)
SELECT * EXCLUDE (standing), standing AND coalesce(now() < expires_at, true) AS active
FROM granted LEFT JOIN revoked USING (asset, id);
