"""Each feature through each interface that has it, at a usual size and at ten times that.

python -m benchmarks.features [--only check gate ...] [--cpu]

Python and the pages are timed warm. A command is a whole process, and an operator its first `execute` in a new one.

The data is a table of meter readings that nothing was tuned to. The two ledgers have 100 and 1,000 assets. `impact` is
that of a recent run, and the page for a query over all scores is /api/runs. `dq verify` reads every object, in up to
four processes.
"""

import argparse
import shutil
from collections import defaultdict
from functools import partial
from itertools import count

import duckdb
import pyarrow.parquet as pq
import yaml
from fastapi.testclient import TestClient

import dq_ledger
from benchmarks import in_airflow
from benchmarks.big_ledger import asset, copy_of_ledger
from benchmarks.interfaces import in_new_processes
from benchmarks.lakes import as_tables
from benchmarks.timing import BENCH, DQ, Taken, median_of, output_of
from dq_ledger.alerts.links import asset_path, decision_path
from dq_ledger.base.text import table
from dq_ledger.query.connection import Views
from dq_ledger.web.app import create_app

FOLDER = BENCH / "features"
ROWS, ASSETS, RUNS = 200_000, 100, 100
# Meters that are read each day for 100 days. No other benchmark has this table.
READINGS = """
    SELECT 'M-' || LPAD(CAST(HASH(i // 100) % 1000000000 AS TEXT), 9, '0') AS meter,
        DATE '2024-01-01' + CAST(i % 100 AS INTEGER) AS day,
        day + TO_SECONDS(CAST(HASH(i, 'time') % 86400 AS INTEGER)) AS read_at,
        CAST(CAST(MD5(CAST(i AS TEXT)) AS UUID) AS TEXT) AS message_id,
        CASE WHEN HASH(i, 'gap') % 200 > 0 THEN ROUND(-8 * LN((1 + HASH(i, 'kwh') % 9999) / 10000), 3) END AS kwh,
        CAST(215 + HASH(i, 'volts') % 30 AS INTEGER) - 200 * CAST(HASH(i, 'dip') % 5000 = 0 AS INTEGER) AS volts,
        ['flat', 'night', 'solar'][1 + CAST(HASH(meter) % 3 AS INTEGER)] AS tariff,
        'v' || HASH(meter, 'major') % 4 || '.' || HASH(meter, 'minor') % 20 AS firmware,
        HASH(i, 'guess') % 50 = 0 AS estimated
    FROM RANGE({rows}) t(i)"""
RULES = [
    *({"column": column, "check": "not_null"} for column in ("meter", "day", "read_at", "message_id", "tariff")),
    {"column": "kwh", "check": "null_ratio", "condition": {"leq_to": 0.01}},
    {"columns": ["meter", "day"], "check": "unique", "severity": "warn"},
    {"column": "message_id", "check": "format", "format": "uuid"},
    {"column": "firmware", "check": "matches", "pattern": r"^v\d+\.\d+$"},
    {"column": "tariff", "check": "accepted_values", "values": ["flat", "night", "solar"]},
    {"column": "volts", "check": "between", "min": 207, "max": 253, "severity": "warn"},
    {"column": "kwh", "check": "quantile", "q": 0.99, "condition": {"leq_to": 50}},
    {"check": "expression", "sql": "read_at >= day"},
]
OPERATOR = "print(json.dumps([in_airflow.load_task(**given)()]))"


def readings(rows, kind):
    path = FOLDER / f"readings-{rows}.{kind}"
    if not path.exists():
        duckdb.execute(f"COPY ({READINGS.format(rows=rows)}) TO '{path}'")
    return str(path)


def on_data(rows, ledger, work):
    """For each feature: a call, a command's arguments, an operator's arguments and a page; None where it has none."""
    parquet, csv, rules = readings(rows, "parquet"), readings(rows, "csv"), str(work / "rules.yaml")
    (work / "rules.yaml").write_text(yaml.safe_dump({"name": "readings", "rules": RULES}))

    (monitor := work / "monitor.yaml").write_text("rules: [{check: monitor}]")
    project = {"assets": {"of_project": {"data_path": parquet, "rules": rules}}}
    (work / "dq.yaml").write_text(yaml.safe_dump(project))
    lakes, changed = as_tables(parquet, FOLDER / f"lakes-{rows}"), str(work / "changed.parquet")
    duckdb.execute(
        f"COPY (SELECT * REPLACE (volts + (HASH(read_at) % 9999 = 0)::INT AS volts) FROM '{parquet}') TO '{changed}'"
    )
    # Each is run once untimed, so a timed check by day has only the newest of the 100 days to read.
    by_day, names = {"by": "day", "lookback": "10000d"}, map("readings_{}".format, count())

    def check(path, rules=rules, **more):
        name = next(names)
        options = (f"--{key}" if value is True else f"--{key}={value}" for key, value in more.items())
        return (
            partial(dq_ledger.run_checks, rules, path, asset=name, ledger=ledger, **more),
            ["check", rules, path, f"--asset={name}", *options],
            {**in_airflow.CHECK, "asset": name, "ruleset": rules, "data_path": path, **more},
        )

    return {
        "check, Parquet": check(parquet),
        "check, CSV": check(csv),
        "check with a quarantine": check(parquet, quarantine=str(work / "quarantine")),
        "check, Delta": check(lakes["Delta"]),
        "check, Iceberg": check(lakes["Iceberg"]),
        "check by day": check(parquet, **by_day),
        "check with a diagnosis": check(parquet, diagnose=True),
        "monitor by day": check(parquet, str(monitor), **by_day),
        "run a project": (None, ["run", f"--project={work / 'dq.yaml'}"]),
        "diff": (None, ["diff", parquet, changed, "--key=message_id"]),
        "check a stream": (lambda: dq_ledger.check_stream(rules, pq.ParquetFile(parquet).iter_batches()),),
        "screen": (
            partial(dq_ledger.screen, parquet, "readings", ledger=ledger),
            ["screen", parquet, "--name=readings"],
            {"operator": "DQScreenOperator", "source": "readings", "data_path": parquet},
        ),
        "profile": (
            partial(dq_ledger.profile, parquet),
            ["profile", parquet],
            {"operator": "DQProfileOperator", "data_path": parquet},
        ),
        "suggest": (
            partial(dq_ledger.suggest, parquet),
            ["suggest", parquet, "-o", str(work / "draft.yaml")],
            {"operator": "DQLearnOperator", "data_path": parquet, "draft_path": str(work / "learnt.yaml")},
        ),
        "backtest": (partial(dq_ledger.backtest, rules, parquet, by="day"), ["backtest", rules, parquet, "--by=day"]),
    }


def on_history(assets, ledger):
    name, policy = asset(assets - 1), {"min_score": 0.9, "last": 3, "upstream": True}
    options, query = ["--min-score=0.9", "--last=3", "--upstream"], "FROM asset_scores ORDER BY mean_7d LIMIT 100"
    decision = dq_ledger.evaluate_gate(name, ledger=ledger, record=True, **policy)

    def view(sql):
        return lambda: dq_ledger.connect(ledger).execute(sql).fetchall()

    [(newest_bad,)] = view(f"SELECT max(run_id) FROM runs WHERE asset = '{asset(0)}' AND failed > 0")()
    return {
        "gate with lineage": (
            partial(dq_ledger.evaluate_gate, name, ledger=ledger, **policy),
            ["gate", name, *options],
            {"operator": "DQGateOperator", "asset": name, "on_block": "warn", **policy},
        ),
        "why": (None, ["why", name, *options], None, decision_path(name, decision.position)),
        "impact of a run on all assets": (None, ["impact", asset(0), f"--run={newest_bad}", "--since=10000d"]),
        "mend": (None, ["mend", asset(0)]),
        "status": (view("FROM asset_status"), ["status"], None, "/"),
        "history": (view(f"FROM asset_scores WHERE asset = '{name}'"), ["history", name], None, asset_path(name)),
        "query all scores": (view(query), ["sql", query], None, "/api/runs"),
        "verify": (None, ["verify"]),
        "compact again": (None, ["compact"], {"operator": "DQCompactOperator"}),
    }


def measure(ledger, client, call=None, command=None, operator=None, page=None):
    """What each of the four took."""

    def warm(work):
        first = median_of(work, 1)
        return median_of(work, 3 if first.clock < 1 else 1)

    env = in_airflow.settings(ledger=ledger.location) | {"DQ_LEDGER": ledger.location}
    return (
        call and warm(call),
        command and warm(lambda: output_of([DQ, *command], env, statuses=(0, 1))),
        operator and Taken(*in_new_processes(OPERATOR, operator, 1, env)[0]),
        page and warm(lambda: client.get(page).raise_for_status()),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=[""], help="How the features' names begin.")
    parser.add_argument("--cpu", action="store_true", help="Count processor time, for a machine that is busy.")
    given, work, found = parser.parse_args(), FOLDER / "work", defaultdict(list)
    for times in (1, 10):
        ledger = copy_of_ledger(work, ASSETS * times, RUNS)
        output_of([DQ, "compact", "--ledger", ledger.location])
        client = TestClient(create_app(partial(lambda views: views, Views(ledger, 3600)), lambda: None))
        for name, ways in (on_data(ROWS * times, ledger, work) | on_history(ASSETS * times, ledger)).items():
            if name.startswith(tuple(given.only)):
                found[name].append([taken and f"{taken[given.cpu]:.2f}" for taken in measure(ledger, client, *ways)])
        shutil.rmtree(work)
    lines = [(name, *(a and f"{a} / {b}" for a, b in zip(*both, strict=True))) for name, both in found.items()]
    print(f"Seconds for {ROWS:,} rows or {ASSETS * RUNS:,} task runs over {ASSETS} assets / for ten times those")
    print(table(("feature", "Python", "command", "operator", "page"), lines))


if __name__ == "__main__":
    main()
