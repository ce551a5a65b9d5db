"""How fast checks are, against other tools and against hand-written SQL.

python -m benchmarks.checks [--scale 0.1] [--rounds 3] [--only parquet postgres]

Orders have 30 rules: 10 not-null, 6 ranges, 3 value lists, 2 patterns, 2 lengths, a key, a comparison, a row count and
4 aggregates. Tickets are mostly text, with shuffled and composite keys; the planner was profiled on them too. About one
row in a thousand has a fault.

Each contender runs in a new process, in interleaved rounds. Imports are off the clock, while reading the rules and
connecting are on it. The hand-written SQL is the best of several plans.

Where our time goes:

- On Parquet, the e-mail pattern takes a third, and imports take a seventh.
- On S3, making Python's client takes a quarter, and each request costs more than in Polars.
- CSV is stored as text, and each cell is checked against its column's type. The hand-written queries would round or
  miss an odd cell.
"""

import argparse
import os
import pickle
import sys
from pathlib import Path

import pyarrow.parquet as pq

from benchmarks import in_airflow
from benchmarks.checks import by_hand, tables
from benchmarks.checks.race import race
from benchmarks.checks.rulesets import ORDERS, RULES
from benchmarks.services import postgres, seaweedfs
from benchmarks.timing import ROOT, timed
from dq_ledger import RuleSet
from dq_ledger.base.text import table
from dq_ledger.engine.evaluate import explain

sys.path.append(str(ROOT / "tests"))
from support import s3

OURS, LAZY, PLAIN = "dq-ledger", "dq-ledger with its lazy imports", "by hand, one scan"
MEMORY_LIMIT_MB, PYTHON_MB = 200, 130


def _field(table, rows, peers=(), **source):
    """The hand-written plans, us, and the peers."""
    engine, given = "postgres" if "url" in source else "duckdb", {"table": table, **source}
    return {
        **{
            f"by hand, {name}": {"adapter": f"by_hand.on_{engine}", "queries": queries, **given}
            for name, queries in by_hand.plans(table, engine, rows).items()
        },
        OURS: {"adapter": "ours.python", **given},
        **{name: {"adapter": f"peers.{name.lower()}", **given} for name in peers},
    }


def _ratio(what, above, below, target):
    return what, f"{above.clock / below.clock:.2f}", f"{above.cpu / below.cpu:.2f}", target


def _against_hand(what, laps, target="at most 1.2"):
    best = min(lap for name, lap in laps.items() if name.startswith("by hand"))
    return _ratio(f"{what}: dq-ledger / best by hand", laps[OURS], best, target)


def _expected(path, rows):
    """What the plain SQL finds in a file of orders."""
    return by_hand.on_duckdb(path, "orders", by_hand.plans("orders", "duckdb", rows)["one scan"])()


def on_postgres(size, rounds):
    rows = size(2_000_000)
    with postgres() as server:
        tables.load(server.url, "orders", rows)
        field = _field("orders", rows, ["Soda"], url=server.url)
        field["DQCheckOperator"] = {"adapter": "ours.operator", "table": "orders"}
        env = in_airflow.settings(server.url)
        laps = race(f"Postgres, {rows:,} orders", field, rounds, once=[PLAIN], server=server, env=env)
    for name in (OURS, "DQCheckOperator"):
        yield _ratio(f"Postgres: Soda / {name}", laps["Soda"], laps[name], "at least 2")
    yield _against_hand("Postgres", laps)


def on_parquet(size, rounds):
    rows, peers = size(5_000_000), ["pandera", "pointblank"]
    field = _field("orders", rows, peers, path=tables.parquet("orders", rows))
    laps = race(f"Parquet, {rows:,} orders", field | {LAZY: field[OURS] | {"lazy": True}}, rounds)
    fastest = min(peers, key=laps.get)
    yield _ratio(f"Parquet: {fastest} / dq-ledger", laps[fastest], laps[OURS], "at least 1.3, goal 2")
    yield _ratio(f"Parquet: {fastest} / {LAZY}", laps[fastest], laps[LAZY], "at least 1.6")
    yield f"Parquet: memory, dq-ledger / {fastest}", f"{laps[OURS].peak / laps[fastest].peak:.2f}", None, "at most 0.25"
    yield _against_hand("Parquet", laps)


def on_wide_table(size, rounds):
    rows, shape = size(1_000_000), f"tickets of {len(tables.TICKETS)} columns, {len(RULES['tickets'])} rules"
    field = _field("tickets", rows, path=tables.parquet("tickets", rows))
    yield _against_hand("Wide table, Parquet", race(f"Parquet, {rows:,} {shape}", field, rounds))
    rows = size(300_000)
    with postgres() as server:
        tables.load(server.url, "tickets", rows)
        field = _field("tickets", rows, url=server.url)
        laps = race(f"Postgres, {rows:,} {shape}", field, rounds, once=[PLAIN], server=server)
    yield _against_hand("Wide table, Postgres", laps)


def on_dicts(_, rounds):
    path = tables.parquet("orders", 1_000)
    rows = [row | {"price": row["price"] and float(row["price"])} for row in pq.read_table(path).to_pylist()]
    pickled = Path(path).with_suffix(".pickle")
    pickled.write_bytes(pickle.dumps(rows))
    given = {"table": "orders", "pickled": str(pickled), "calls": 52}
    field = {OURS: {"adapter": "ours.python", **given}, "pandera": {"adapter": "peers.pandera", **given}}
    laps = race("1,000 dicts, median of 51 calls", field, rounds, expected=_expected(path, 1_000))
    yield "1,000 dicts: ms", *(f"{1000 * seconds:.1f}" for seconds in laps[OURS][:2]), "under 8"
    yield _ratio("1,000 dicts: pandera / dq-ledger", laps["pandera"], laps[OURS], "at least 2")


def on_more_rows(size, rounds):
    def laps_of(rows, **others):
        path = tables.parquet("orders", rows)
        ours = {"adapter": "ours.python", "table": "orders", "path": path}
        field = {OURS: ours, **{name: ours | {"reader": reader} for name, reader in others.items()}}
        title = f"Parquet, {rows:,} orders, {Path(path).stat().st_size / 1e6:,.0f} MB"
        return race(title, field, min(rounds, 2) if others else rounds, expected=_expected(path, rows))

    few, many = laps_of(size(500_000)), laps_of(size(5_000_000), limited={"memory_limit": f"{MEMORY_LIMIT_MB}MB"})
    yield _ratio("Ten times the rows", many[OURS], few[OURS], "at most 12")
    bound = f"at most {MEMORY_LIMIT_MB} + {PYTHON_MB} of Python"
    yield f"Peak MB under a limit of {MEMORY_LIMIT_MB}", f"{many['limited'].peak:.0f}", None, bound


def on_many_rules(_, rounds):
    """Each copy of the rules has columns of its own, so that no two rules share their SQL."""
    orders, path = pq.read_table(tables.parquet("orders", 1_000)), tables.FOLDER / "many-columns.parquet"
    copies, rules = range(2_000 // len(ORDERS) + 1), []
    wide = {f"{name}_{copy}": orders[name] for copy in copies for name in orders.column_names}
    pq.write_table(orders.from_pydict(wide), path)
    for copy in copies:
        rules += [r | {key: f"{r[key]}_{copy}" for key in ("name", "column", "other") if key in r} for r in ORDERS]
    # A new name each time, since plans are cached.
    plans = [timed(lambda n=n: explain(RuleSet(name=f"r{n}", rules=rules[:2_000]), path)) for n in range(rounds)]
    assert all(query.startswith("SELECT") for queries, _ in plans for query in queries)
    yield "Planning 2,000 rules: worst s", *(f"{each:.2f}" for each in max(taken for _, taken in plans)), "under 2"


def on_csv(size, rounds):
    rows = size(2_000_000)
    field = _field("orders", rows, path=tables.csv("orders", rows))
    field["by hand, tuned"] |= {"kept": "TABLE"}
    # By default DuckDB guesses types from the first rows, and rounds a later 1.7 in a column of integers.
    field["types from all cells"] = field[PLAIN] | {"options": ", sample_size = -1"}
    laps = race(f"CSV, {rows:,} orders", field, min(rounds, 2), once=["types from all cells"])
    yield _against_hand("CSV", laps, "at most 1.3")
    yield _ratio("CSV: dq-ledger / by hand, types from all cells", laps[OURS], laps["types from all cells"], None)


def on_few_columns_of_csv(size, rounds):
    rows = size(2_000_000)
    given = {"table": "few", "path": tables.csv("orders", rows)}
    field = {"by hand": {"adapter": "by_hand.on_text", **given}, OURS: {"adapter": "ours.python", **given}}
    yield _against_hand("3 columns of CSV", race(f"3 columns of CSV, {rows:,} orders", field, rounds), "at most 1.3")


def on_s3(size, rounds):
    rows = size(5_000_000)
    path = tables.parquet("orders", rows)
    expected = by_hand.on_duckdb(path, "few", by_hand.plans("few", "duckdb", rows)["one scan"])()
    with seaweedfs() as os.environ["DQ_TEST_S3_ENDPOINT"], s3.new_bucket() as bucket:
        bucket.client.upload_file(path, bucket.name, "dq/orders.parquet")

        def field(endpoint):
            given = {"table": "few", "path": f"{bucket.url}/orders.parquet", "storage": s3.options(endpoint)}
            return {"Polars": {"adapter": "by_hand.on_polars", **given}, OURS: {"adapter": "ours.python", **given}}

        laps = race(f"3 columns of Parquet on S3, {rows:,} orders", field(s3.endpoint()), rounds, expected=expected)
        sent = {}
        for name in laps:
            with s3.Proxy() as proxy:
                race("The same, through a proxy", {name: field(proxy.endpoint)[name]}, 1, expected=expected)
            sent[name] = sum(proxy.sizes)
    yield _ratio("S3: dq-ledger / Polars", laps[OURS], laps["Polars"], "at most 1.5")
    yield (
        f"S3: bytes, dq-ledger / Polars' {sent['Polars']:,}",
        f"{sent[OURS] / sent['Polars']:.2f}",
        None,
        "at most 1.2",
    )


PARTS = {
    "postgres": on_postgres,
    "parquet": on_parquet,
    "wide": on_wide_table,
    "dicts": on_dicts,
    "growth": on_more_rows,
    "planning": on_many_rules,
    "csv": on_csv,
    "few": on_few_columns_of_csv,
    "s3": on_s3,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="What the rows of tables and files are multiplied by.")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    given = parser.parse_args()
    ratios = [row for name in given.only for row in PARTS[name](lambda rows: round(rows * given.scale), given.rounds)]
    print(table(("All results agree", "measured", "by CPU time", "target"), ratios))


if __name__ == "__main__":
    main()
