-- What the views are made of: the ledger's lines as they were read. These tables are no interface.
-- `event` is a chain's id times 2^32 plus a position. A chain that has to be read again gets a new id.
-- A table in `held` has the rows that are in memory; the view of its name in `stored` adds those that are on disk.
CREATE SCHEMA held;
CREATE SCHEMA stored;

CREATE TABLE stored.chains (
    id BIGINT, stream VARCHAR, key VARCHAR, asset VARCHAR, first BIGINT, last BIGINT,
    rulesets STRUCT(ruleset VARCHAR, dag_id VARCHAR, run_id VARCHAR)[],
    damage STRUCT(first BIGINT, last BIGINT, path VARCHAR, problem VARCHAR)[]
);

CREATE TABLE held.executions (
    event BIGINT, kind VARCHAR, uid VARCHAR, asset VARCHAR, position BIGINT, recorded_at TIMESTAMPTZ,
    dag_id VARCHAR, run_id VARCHAR, task_id VARCHAR, map_index BIGINT, try_number BIGINT,
    as_of TIMESTAMPTZ, partition VARCHAR, ruleset VARCHAR, "table" VARCHAR, "where" VARCHAR, checked_at TIMESTAMPTZ,
    rows BIGINT, fail_on VARCHAR, unreachable BOOLEAN, staged BOOLEAN, promotes BIGINT, quarantine VARCHAR,
    source VARCHAR, slot VARCHAR, subject VARCHAR, recheck BOOLEAN, view BOOLEAN, table_version VARCHAR,
    points BIGINT, points_possible BIGINT, score DOUBLE, blocked BOOLEAN,
    passed BIGINT, warned BIGINT, failed BIGINT, errored BIGINT, skipped BIGINT
);

CREATE TABLE held.results (
    event BIGINT, line INTEGER, rule VARCHAR, rule_uid VARCHAR, previous_name VARCHAR, "check" VARCHAR,
    "column" VARCHAR, status VARCHAR, observed DOUBLE, observed_text VARCHAR, expected VARCHAR, message VARCHAR,
    severity VARCHAR, dimension VARCHAR, weight DOUBLE, enforce BOOLEAN, owner VARCHAR, response VARCHAR,
    duration_ms DOUBLE, failing_sql VARCHAR, definition JSON, low DOUBLE, high DOUBLE
);

CREATE TABLE held.dimensions (event BIGINT, dimension VARCHAR, points BIGINT, points_possible BIGINT);

-- `reused`: the same task run has another rule under the old name.
CREATE TABLE held.renames (event BIGINT, ruleset VARCHAR, old VARCHAR, new VARCHAR, reused BOOLEAN);

CREATE TABLE held.inputs (
    event BIGINT, upstream VARCHAR, first BIGINT, last BIGINT, inferred BOOLEAN, inherited BOOLEAN,
    unfinished BOOLEAN
);

CREATE TABLE held.decisions (
    event BIGINT, uid VARCHAR, asset VARCHAR, position BIGINT, open BOOLEAN, decided_at TIMESTAMPTZ,
    dag_id VARCHAR, run_id VARCHAR, task_id VARCHAR, map_index BIGINT, action VARCHAR, policy JSON, reasons JSON,
    "window" JSON, codes VARCHAR[], waived VARCHAR[], message VARCHAR, evidence JSON, event_starts_a_run BOOLEAN,
    covers VARCHAR[], owner VARCHAR, waits_until TIMESTAMPTZ
);

CREATE TABLE held.waivers (
    event BIGINT, kind VARCHAR, asset VARCHAR, position BIGINT, recorded_at TIMESTAMPTZ, id VARCHAR, rule VARCHAR,
    dag_id VARCHAR, run_id VARCHAR, reason VARCHAR, "by" VARCHAR, granted_at TIMESTAMPTZ, expires_at TIMESTAMPTZ,
    before TIMESTAMPTZ
);

-- These three are not read from lines: faults.py fills them from each asset's newest object.
CREATE TABLE stored.faults (
    asset VARCHAR, slice VARCHAR, kind VARCHAR, rule VARCHAR, owner VARCHAR, since TIMESTAMPTZ, dag_id VARCHAR,
    run_id VARCHAR, task_id VARCHAR, map_index BIGINT, ruleset VARCHAR, rule_uid VARCHAR, partition VARCHAR,
    as_of TIMESTAMPTZ, position BIGINT, blocks BOOLEAN, observed VARCHAR, expected VARCHAR, message VARCHAR,
    response VARCHAR, id VARCHAR, closes_gates BOOLEAN
);

CREATE TABLE stored.taints (
    asset VARCHAR, upstream VARCHAR, path VARCHAR[], kind VARCHAR, rule VARCHAR, owner VARCHAR, dag_id VARCHAR,
    run_id VARCHAR, id VARCHAR
);

CREATE TABLE stored.arrivals (asset VARCHAR, data_as_of TIMESTAMPTZ, overdue_at TIMESTAMPTZ);

-- Whether an event is still in the ledger: it has not expired, and its chain was not replaced.
CREATE MACRO stored.in_chain(event, chain) AS event >> 32 = chain.id AND event & 4294967295 >= chain.first;
