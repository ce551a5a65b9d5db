"""Where scans are billed, rules share two. The conformance suite shows that the results are the same."""

import math
from bisect import bisect_right
from dataclasses import replace
from random import Random

import duckdb
import pyarrow as pa
import pytest
import sqlglot
from sqlglot import exp
from support.engines import ruleset

from dq_ledger.engine.compile import request_of
from dq_ledger.engine.plan import QueryPlan
from dq_ledger.engine.sql.builder import Builder, tally_sql
from dq_ledger.engine.sql.dialects import DIALECTS, DUCKDB
from dq_ledger.engine.sql.ranks import ranked
from dq_ledger.engine.sql.table import Rows, Table
from dq_ledger.engine.sql.terms import Term
from dq_ledger.rules.sql import Column

KINDS = {"id": "integer", "shop": "integer", "amount": "float", "tax": "decimal", "seen": "timestamp", "code": "text"}
ANY = {"condition": {"geq_to": 0}}
PLAIN = [
    *({"column": name, "check": check} for name in KINDS for check in ("not_null", "unique")),
    *({"column": name, "check": "between", "min": 0, "where": "id > 5"} for name in ("amount", "tax")),
    *({"columns": ["id", name], "check": "unique"} for name in ("amount", "code")),
    *({"column": name, "check": "references", "to": "shops", "to_where": "id > 0"} for name in ("id", "shop")),
    *({"column": "code", "check": "format", "format": name} for name in ("iban", "email")),
    {"column": "seen", "check": "freshness", "max_age": "1d"},
    {"check": "expression", "sql": "MAX(id) > 0"},
]
ORDERED = [
    *({"column": name, "check": "quantile", "q": 0.9, **ANY} for name in ("amount", "tax")),
    *({"column": name, "check": "outliers", "where": "shop = 1"} for name in ("amount", "tax")),
    *({"column": name, "check": "no_gaps", "step": step} for name, step in (("id", 1), ("seen", "1d"))),
]
GROUPED = [
    {"check": "row_count", "group_by": "shop", **ANY},
    {"column": "amount", "check": "outliers", "group_by": "code", "where": "id > 5"},
    {"column": "id", "check": "unique", "group_by": ["shop", "code"]},
]


@pytest.mark.parametrize("dialect", [each for each in DIALECTS if each.billed], ids=lambda each: each.name)
@pytest.mark.parametrize(
    ("rules", "scans"), [(PLAIN, 1), (PLAIN + GROUPED, 2), (PLAIN + ORDERED, 2), (PLAIN + ORDERED + GROUPED, 2)]
)
def test_rules_share_two_scans_that_prune_and_sort_no_whole_table(dialect, rules, scans):
    columns = tuple(Column(name, kind, kind) for name, kind in KINDS.items())
    orders, shops = (Table(dialect, name, name, columns) for name in ("orders", "shops"))
    rows = Rows(orders).where_written("day = 7")
    requests = [request_of(rule, rows, lambda *_: shops) for rule in ruleset(*rules).rules]
    plan = QueryPlan([{"rows": Builder(rows).count()}, *requests])
    trees = [sqlglot.parse_one(query.sql, read=dialect.sqlglot) for query in plan.queries]
    reads = [(table.name, table.parent_select) for tree in trees for table in tree.find_all(exp.Table)]
    assert [name for name, _ in reads].count("orders") == scans
    for name, select in reads:
        conditions = [each.sql() for each in select.args["where"].this.find_all(exp.EQ, exp.GT)]
        assert ("day = 7" if name == "orders" else "id > 0") in conditions
        assert not select.args.get("joins")
        assert not select.args["where"].find(exp.Or, exp.Case)
    for window in (window for tree in trees for window in tree.find_all(exp.Window)):
        keys = {column.name for key in window.args["partition_by"] for column in key.find_all(exp.Column)}
        assert keys & {"dq_range", "amount", "code"}


def ranking(values):
    """DuckDB with these values of `x`, and the query that ranks them."""
    connection = duckdb.connect()
    connection.register("data", pa.table({"x": values}))
    return connection, ranked(DUCKDB, "SELECT x, COUNT(*) AS dq_n FROM data GROUP BY x", [], ["x"])


def awkward_floats(random):
    """Neighbours on both sides of powers of two and of the ranges' edges, and numbers of every size."""
    edges = [2.0**power * (1 + part) for power in range(-210, 210, 7) for part in (0, 2**-33, 2**-12 - 2**-33)]
    near = [each for edge in edges for each in (math.nextafter(edge, 0), edge, math.nextafter(edge, math.inf))]
    near += [1 + random.random() / 10 ** random.randrange(15) for _ in range(2000)] + [0.0, 5e-324, 1e308, math.inf]
    return near + [-each for each in near if each]


def awkward_integers(random):
    return [sign * (2**power + random.randrange(-40, 40)) for power in range(63) for sign in (1, -1) * 20]


@pytest.mark.parametrize("numbers", [awkward_floats, awkward_integers])
def test_ranks_by_ranges_are_those_of_a_sorted_list(numbers):
    random = Random(1)
    values = sorted(each for number in numbers(random) for each in [number] * random.randint(1, 3))
    different = sorted(set(values))
    connection, query = ranking(values)
    assert connection.sql(f"SELECT x, x_before, dq_place, dq_total FROM ({query}) ORDER BY x").fetchall() == [
        (value, before, bisect_right(values, value), len(values))
        for value, before in zip(different, [None, *different], strict=False)
    ]


@pytest.mark.parametrize(
    ("first", "step"), [(1_000_000, 1), (10**12, 1), (1_700_000_000 * 10**6, 1000), (0.5, 1e-6), (-2.0, 1e-5)]
)
def test_no_window_holds_more_than_a_small_part_of_the_values(first, step):
    assert largest_window(*ranking([first + n * step for n in range(20_000)])) < 1000


def largest_window(connection, query):
    sizes = set()
    for window in sqlglot.parse_one(query, read="duckdb").find_all(exp.Window):
        rows = window.parent_select.select("COUNT(*)", append=False).group_by(*window.args.get("partition_by", ()))
        sizes.add(rows.sql("duckdb"))
    return max(size for each in sizes for (size,) in connection.sql(each).fetchall())


@pytest.mark.parametrize("by", [None, Term("LENGTH(x) % 2")])
def test_the_commonest_values_are_found_without_sorting_all_in_one_window(by):
    connection = duckdb.connect()
    connection.register("data", pa.table({"x": [f"{n}@example.com" for n in [*range(30_000), *range(0, 300, 9), 27]]}))
    plain, billed = (
        tally_sql(Rows(Table(dialect, "data", "data", ())), by, Term("x", "text"), 2, ordered=False)
        for dialect in (DUCKDB, replace(DUCKDB, billed=True))
    )
    assert sorted(connection.sql(billed).fetchall()) == sorted(connection.sql(plain).fetchall())
    assert largest_window(connection, billed) < 10_000 < largest_window(connection, plain)
