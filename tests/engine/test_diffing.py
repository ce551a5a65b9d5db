"""`diff` against a plain comparison of the values that were put in, on each pair of engines."""

import random
import sqlite3
from collections import Counter
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from types import SimpleNamespace
from uuid import UUID

import pyarrow as pa
import pytest
from pyarrow import parquet
from support.engines import ruleset

from dq_ledger.engine.diff import search
from dq_ledger.engine.diff.result import diff
from dq_ledger.engine.evaluate import evaluate
from dq_ledger.engine.sources.opening import open_source
from dq_ledger.engine.sql.dialects import DUCKDB
from dq_ledger.errors import DQError

NOON = datetime(2024, 3, 31, 12)
FLOATS = [0.0, 1.0, 100.0, 0.1, 0.1 + 0.2, 0.3, -2.5, 1e15, 1e16, 1.5e20, 150.0, 1e23, 1.5e-7, 2.0**53 + 2, 1e-300]
POOLS = {
    "int": [0, 1, -1, 10, 100, 2**53, 2**53 + 1, -(2**63) + 1],
    "text": ["", " ", "a", "A", "a ", "ä", "a|b", "|", "~", "~!", "~-", "~t", "\\", "NULL", "1", "1.0", "😀", "a\nb"],
    "decimal": list(map(Decimal, ["0", "0.5", "-0.5", "1", "10", "100", "1.1", "1.01", "1234567890123.45"])),
    "float": FLOATS,
    "bool": [True, False],
    "date": [date(1969, 12, 31), date(1970, 1, 1), date(2024, 2, 29)],
    "timestamp": [NOON, NOON + timedelta(microseconds=1), NOON + timedelta(seconds=0.5), datetime(1901, 1, 1)],
    "timestamptz": [NOON.replace(tzinfo=timezone(timedelta(hours=hours))) for hours in (0, 2, -5.5)],
}
ARROW = {
    "int": pa.int64(),
    "text": pa.string(),
    "decimal": pa.decimal128(20, 4),
    "float": pa.float64(),
    "bool": pa.bool_(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us"),
    "timestamptz": pa.timestamp("us", "Asia/Tokyo"),
}
KINDS = {f"c_{kind}": kind for kind in POOLS}


def pair(left, right):
    served = {left, right} & {"postgres", "mariadb"}
    return pytest.param(left, right, marks=[pytest.mark.service] * bool(served))


PLACES = ["parquet", "duckdb", "sqlite", "postgres", "mariadb"]
PAIRS = [pair(left, right) for n, left in enumerate(PLACES) for right in PLACES[n:]]


@pytest.fixture
def put(engines, tmp_path):
    """Makes a table or a file, and gives what opens it."""

    def make(place, columns, rows):
        if place != "parquet":
            return engines(place).source, engines(place).table(columns, rows)
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.parquet"
        arrays = [pa.array([row[n] for row in rows], ARROW[kind]) for n, kind in enumerate(columns.values())]
        parquet.write_table(pa.table(arrays, list(columns)), path)
        return (path,)

    return make


def declared(engine, kind, values):
    """A table with a column of one of the engine's own types."""
    engine.made.append(name := f"{engine.prefix}_{next(engine.numbers)}")
    rows = ", ".join(f"({n}, {value})" for n, value in enumerate(values, 1))
    engine.execute(f"CREATE TABLE {name} (id INT, x {kind})", f"INSERT INTO {name} VALUES {rows}")
    return engine.source, name


def compared(left, right, key, **options):
    """What was found, and the rows that were written."""
    written = []

    def write(names, rows):
        written.extend(dict(zip(names, row, strict=True)) for row in rows)

    with open_source(*left) as ours, open_source(*right) as theirs:
        return diff(ours, theirs, key, write=write, **options), written


def counts(left, right, key="id", **options):
    found, _ = compared(left, right, [key], **options)
    return found.left_only, found.right_only, found.changed


def two_tables(rng):
    def value(kind):
        return None if rng.random() < 0.15 else rng.choice(POOLS[kind])

    left = [(n, *map(value, POOLS)) for n in range(-20, 60)]
    left += rng.sample(left, 5)
    right = [(1000 + n, *map(value, POOLS)) for n in range(3)] + rng.sample(left, 3)
    for row in map(list, rng.sample(left, len(left) - 4)):
        for place, kind in enumerate(POOLS, 1):
            row[place] = value(kind) if rng.random() < 0.05 else row[place]
        right.append(tuple(row))
    return left, right


@pytest.mark.parametrize(("ours", "theirs"), PAIRS)
def test_it_finds_what_a_plain_comparison_finds(put, ours, theirs):
    columns, rng = {"id": "int"} | KINDS, random.Random(ours + theirs)
    left, right = two_tables(rng)
    tables = put(ours, columns, left), put(theirs, columns, right)
    surplus = {"left": Counter(left) - Counter(right), "right": Counter(right) - Counter(left)}
    for key in (["id"], ["c_int"], ["c_text", "c_float"], ["c_timestamptz", "c_decimal", "id"]):
        found, written = compared(*tables, key, together=ours == theirs != "parquet")
        places = [list(columns).index(name) for name in key]
        a, b = (Counter(tuple(row[n] for n in places) for row in rows.elements()) for rows in surplus.values())
        assert (found.left_only, found.right_only, found.changed) == ((a - b).total(), (b - a).total(), (a & b).total())
        changed = Counter(name for row in written for name in (row["dq_changed_columns"] or "").split(", ") if name)
        assert found.columns == changed
        for side, other in (("left", "right"), ("right", "left")):
            rows = [row for row in written if row["dq_difference"] != f"{other}_only"]
            values = [[row[name if name in key else f"{name}_{side}"] for name in columns] for row in rows]
            assert Counter(map(tuple, values)) == surplus[side]


@pytest.mark.parametrize(("ours", "theirs"), [each for each in PAIRS if "sqlite" not in each.values])
def test_equal_rows_stay_in_their_databases(put, ours, theirs):
    pools = POOLS | {"float": [0.0, 1.0, 100.0, -2.5, 0.1 + 0.2]}
    rows = [(n, *((*pool, None)[n % (len(pool) + 1)] for pool in pools.values())) for n in range(40)]
    columns = {"id": "int"} | KINDS
    left, right = put(ours, columns, rows), put(theirs, columns, rows[1:])
    for key in (["id"], ["c_text", "id"]):
        found, _ = compared(left, right, key)
        assert (found.left_only, found.fetched) == (1, 1)


def test_a_server_that_cannot_hash_sends_all_rows(put, monkeypatch):
    monkeypatch.setitem(vars(DUCKDB), "hashing", replace(DUCKDB.hashing, hash="NO_SUCH({x})"))
    left, right = (put("duckdb", {"id": "int", "x": "int"}, [(1, 1), (2, x)]) for x in (2, 3))
    found, _ = compared(left, right, ["id"])
    assert (found.changed, found.fetched) == (1, 4)


def test_an_unknown_engine_is_not_trusted_to_compare_or_to_convert(engines, put):
    sqlite, columns = engines("sqlite"), {"id": "int", "x": "text"}  # Its text ignores case.
    hook = SimpleNamespace(get_conn=lambda: sqlite3.connect(sqlite.source.partition("///")[2]))
    left, right = ((hook, sqlite.table(columns, [(1, "1.0"), (2, x)])) for x in "aA")
    assert counts(left, right, together=True) == (0, 0, 1)
    assert counts(left, put("parquet", {"id": "int", "x": "int"}, [(1, 1), (2, 0)])) == (0, 0, 1)
    rules = ruleset({"check": "reconcile", "key": "id", "to": right[1]})
    assert evaluate(rules, hook, table=left[1], now=NOON).results[0].value == 1


def test_large_buckets_are_split_before_they_are_fetched(put, monkeypatch):
    monkeypatch.setattr(search, "BUCKETS", 31)
    monkeypatch.setattr(search, "FEW_ROWS", 10)
    monkeypatch.setattr(search, "HELD_CHARACTERS", 100)
    columns, rows = {"id": "int", "x": "int"}, [(n, 0) for n in range(-3000, 3000)]
    left, right = put("parquet", columns, rows), put("parquet", columns, [(n, int(n in (-77, 5))) for n, _ in rows])
    found, written = compared(left, right, ["id"])
    assert [row["id"] for row in written] == [-77, 5]
    assert found.fetched <= 10


@pytest.mark.parametrize(("ours", "theirs"), PAIRS)
def test_values_are_compared_across_types(put, ours, theirs):
    left = {"id": "int", "a": "int", "b": "decimal", "c": "date", "d": "bool", "e": "timestamptz"}
    right = {"id": "text", "a": "float", "b": "float", "c": "timestamp", "d": "int", "e": "text"}
    day, aware = date(2024, 3, 31), NOON.replace(tzinfo=UTC)
    same = (100, Decimal("0.1"), day, True, aware), (100.0, 0.1, datetime(2024, 3, 31), 1, "2024-03-31T14:00+02:00")
    one = [(1, *same[0]), (2, *same[0]), (3, None, None, None, None, None)]
    other = [("1", *same[1]), ("2", 100.5, 0.11, NOON, 0, "2024-03-31T14:00"), ("3", None, None, None, None, "soon")]
    found, written = compared(put(ours, left, one), put(theirs, right, other), ["id"])
    assert (found.changed, found.columns) == (2, {"a": 1, "b": 1, "c": 1, "d": 1, "e": 2})
    assert written[1]["e_right"] == "soon"


@pytest.mark.service
@pytest.mark.parametrize("ours", ["postgres", "mariadb"])
@pytest.mark.parametrize("theirs", ["parquet", "sqlite"])
def test_the_spaces_that_fill_a_char_do_not_count(put, engines, ours, theirs):
    left = declared(engines(ours), "CHAR(5)", ["'ab'"] * 3)
    assert counts(left, put(theirs, {"id": "int", "x": "text"}, [(1, "ab"), (2, "ab   "), (3, " ab")])) == (0, 0, 1)


ONE, TWO = UUID(int=0xABC), UUID(int=0xABD)
OWN_TYPES = {
    "binary": {
        "postgres": ("BYTEA", r"'\xff00'", r"'\xfe00'"),
        "mariadb": ("VARBINARY(9)", "X'ff00'", "X'fe00'"),
        "duckdb": ("BLOB", r"'\xff\x00'", r"'\xfe\x00'"),
        "sqlite": ("BLOB", "X'ff00'", "X'fe00'"),
    },
    "uuid": dict.fromkeys(PLACES[1:], ("UUID", f"'{ONE}'", f"'{TWO}'")),
    "time": dict.fromkeys(("postgres", "mariadb", "duckdb"), ("TIME(6)", "'01:02:03.5'", "'01:02:03'"))
    | {"duckdb": ("TIME", "'01:02:03.5'", "'01:02:03'")},
    "list": {
        "postgres": ("TEXT[]", "ARRAY['a', 'b']", "ARRAY['a, b']"),
        "duckdb": ("TEXT[]", "['a', 'b']", "['a, b']"),
    },
    "json": {
        "postgres": ("JSONB", """'{"b": 1.0, "a": [true]}'""", """'{"b": 1, "a": [1]}'"""),
        "duckdb": ("JSON", """'{"b":1,"a":[true]}'""", """'{"b":"1","a":[true]}'"""),
    },
    "infinity": {
        "postgres": ("TIMESTAMP", "'infinity'", "'-infinity'"),
        "duckdb": ("TIMESTAMP", "'infinity'", "NULL"),
    },
    "nan": {"postgres": ("FLOAT8", "'NaN'", "'Infinity'"), "duckdb": ("DOUBLE", "'NaN'", "NULL")},
    "zero": {"postgres": ("FLOAT8", "'-0'", "1"), "duckdb": ("DOUBLE", "0", "1"), "sqlite": ("REAL", "-0.0", "1")},
}


@pytest.mark.parametrize(
    ("ours", "theirs", "kind"),
    [
        pytest.param(*each.values, kind, marks=each.marks)
        for kind, places in OWN_TYPES.items()
        for each in PAIRS
        if set(each.values) <= set(places)
    ],
)
def test_the_engines_own_types_are_compared_by_value(engines, ours, theirs, kind):
    (our_type, same, _), (their_type, *values) = OWN_TYPES[kind][ours], OWN_TYPES[kind][theirs]
    left = declared(engines(ours), our_type, [same, same, "NULL"])
    _, written = compared(left, declared(engines(theirs), their_type, [*values, "NULL"]), ["id"])
    assert [row["id"] for row in written] == [2]


def test_each_column_that_cannot_be_compared_is_named():
    left, right = [{"id": 1, "a": 1, "b": [1], "c": 1}], [{"id": 1, "a": NOON, "b": 1, "c": 2}]
    with pytest.raises(DQError, match=r"'a' \(BIGINT and TIMESTAMP\), 'b' \(BIGINT\[\] and BIGINT\)"):
        counts([left], [right])
    assert counts([left], [right], ignore=["a", "B"]) == (0, 0, 1)


def test_a_table_may_be_empty_or_wide(put):
    columns = {"id": "int"} | {f"c{n}": "int" for n in range(200)}
    empty, zeros, last = (put("parquet", columns, rows) for rows in ([], [(0,) * 201], [(0,) * 200 + (1,)]))
    assert [counts(empty, empty), counts(empty, zeros), counts(zeros, last)] == [(0, 0, 0), (0, 1, 0), (0, 0, 1)]
