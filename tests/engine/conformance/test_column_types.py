"""Each column type is compared as what it is, or is the rule's error. The databases here are not on UTC."""

from datetime import date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple
from uuid import UUID

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.engines import NOW, ruleset

from dq_ledger.engine.evaluate import evaluate


class Sample(NamedTuple):
    """Two values of a type, of which `low` is the lesser. `listed` is `low` as a user might spell it in a rule."""

    low: object
    high: object
    listed: object
    works: str
    """What must give a result. Any other rule gives the right one too, or an error."""


def number(low, high):
    return Sample(low, high, Decimal(low) * Decimal("1.00"), "list equal order number")


def moment(low, high, listed):
    return Sample(low, high, listed, "list equal order moment")


def ordered(low, high, listed=None):
    return Sample(low, high, listed or low, "list equal order")


def opaque(low, high, works=""):
    return Sample(low, high, str(low), works)


ID, OTHER_ID = "0a0eebc9-9c0b-4ef8-bb6d-6bb9bd380a11", "fa0eebc9-9c0b-4ef8-bb6d-6bb9bd380aff"
TEXT, ENUM = ordered("a", "b"), ordered("small", "big")
DATE = moment("2024-01-01", "2024-01-02", "2024-01-01T00:00:00Z")
NAIVE = moment("2024-01-01 10:00:00", "2024-01-01 10:00:01", "2024-01-01T11:00+01:00")
ZONED = moment("2024-01-01 12:00:00+02", "2024-01-01 10:00:01+00", "2024-01-01T10:00")
TRUTH, UUIDS = ordered("false", "true", "no"), ordered(ID, OTHER_ID, ID.upper())
TIME, INTERVAL = ordered("08:30:00", "10:00:00", "8:30"), ordered("01:30:00", "2 days", "90 minutes")
TIMETZ, BITS = ordered("08:30:00+01", "10:00:00+01", "08:30:00+01:00"), ordered("001", "101")
JSON = Sample('"a"', '"b"', "a", "list equal")
RANGES = {"int4": (1, 2, 3), "int8": (1, 2, 3), "num": (1, 2, 3)}
RANGES |= dict.fromkeys(("ts", "tstz", "date"), ("2024-01-01", "2024-01-02", "2024-01-03"))

POSTGRES = {
    "int2": number("-32768", "32767"),
    "int4": number("-2147483648", "2147483647"),
    "int8": number(str(-(2**63)), str(2**63 - 1)),
    "oid": number("9", "10"),
    "numeric": number("-5.5", "1e30"),
    "money": number("1.5", "1000"),
    **dict.fromkeys(("float4", "float8"), number("0.1", "10")),
    **dict.fromkeys(("text", "varchar", "bpchar", "name", '"char"', "bytea"), TEXT),
    **dict.fromkeys(("json", "jsonb"), JSON),
    **dict.fromkeys(("bit(3)", "varbit"), BITS),
    "bool": TRUTH,
    "date": DATE,
    "timestamp": NAIVE,
    "timestamptz": ZONED,
    "time": TIME,
    "timetz": TIMETZ,
    "interval": INTERVAL,
    "uuid": UUIDS,
    "inet": ordered("9.0.0.1", "10.0.0.1"),
    "cidr": ordered("9.0.0.0/8", "10.0.0.0/8"),
    "macaddr": ordered("08:00:2b:01:02:03", "08:00:2b:01:02:04", "08-00-2B-01-02-03"),
    "macaddr8": ordered("08:00:2b:01:02:03:04:05", "08:00:2b:01:02:03:04:06", "08002B0102030405"),
    "dq_size": ENUM,
    "dq_cents": number("9", "10"),
    "dq_pair": opaque("(1,2)", "(1,3)"),
    "int4[]": opaque("{1,2}", "{1,3}", "equal"),
    "xml": opaque("<a/>", "<b/>"),
    "point": opaque("(0,0)", "(1,1)"),
    "line": opaque("{1,1,0}", "{1,2,1}"),
    # Each pair is of one size, which is all that Postgres compares.
    **dict.fromkeys(("lseg", "box", "path", "polygon"), opaque("((0,0),(1,1))", "((5,5),(6,6))")),
    "circle": opaque("<(0,0),1>", "<(5,5),1>"),
    **dict.fromkeys(("tsvector", "tsquery", "refcursor"), opaque("a", "b")),
    **dict.fromkeys(("xid", "xid8", "cid"), opaque("9", "10")),
    **dict.fromkeys(("txid_snapshot", "pg_snapshot"), opaque("1:2:", "1:3:")),
    **{f"reg{name}": opaque("9", "10") for name in ("proc", "procedure", "oper", "operator", "class", "collation")},
    **{f"reg{name}": opaque("9", "10") for name in ("type", "role", "namespace", "config", "dictionary")},
    "tid": opaque("(0,9)", "(0,10)"),
    "pg_lsn": opaque("0/9", "0/10"),
    "jsonpath": opaque("$.a", "$.b"),
    "aclitem": opaque("=r/pg_monitor", "=w/pg_monitor"),
    **{f"{name}range": opaque(f"[{a},{b})", f"[{a},{c})") for name, (a, b, c) in RANGES.items()},
    **{f"{name}multirange": opaque(f"{{[{a},{b})}}", f"{{[{a},{c})}}") for name, (a, b, c) in RANGES.items()},
}
SHAPES = {
    "point": "POINT({0} 1)",
    "geometry": "POINT({0} 1)",
    "linestring": "LINESTRING(0 0,{0} 1)",
    "polygon": "POLYGON((0 0,{0} 0,1 1,0 0))",
    "multipoint": "MULTIPOINT({0} 1)",
    "multilinestring": "MULTILINESTRING((0 0,{0} 1))",
    "multipolygon": "MULTIPOLYGON(((0 0,{0} 0,1 1,0 0)))",
    "geometrycollection": "GEOMETRYCOLLECTION(POINT({0} 1))",
}
SIZES = {"tinyint": 8, "smallint": 16, "mediumint": 24, "int": 32, "bigint": 64}
MARIADB = {
    **{name: number(str(-(2 ** (bits - 1))), str(2 ** (bits - 1) - 1)) for name, bits in SIZES.items()},
    **{f"{name} unsigned": number("0", str(2**bits - 1)) for name, bits in SIZES.items()},
    "int(5) zerofill": number("9", "100"),
    "decimal(65, 30)": number("-5.5", "1e30"),
    **dict.fromkeys(("float", "double"), number("0.1", "10")),
    "year": number("1999", "2024"),
    "boolean": Sample("0", "1", "false", "list equal order"),
    "bit(1)": Sample(0, 1, "false", "list equal order"),
    "bit(64)": number(9, 2**64 - 1),
    **dict.fromkeys(("char(3)", "varchar(3)", "tinytext", "text", "mediumtext", "longtext"), TEXT),
    **dict.fromkeys(("binary(1)", "varbinary(3)", "tinyblob", "blob", "mediumblob", "longblob"), TEXT),
    **dict.fromkeys(("enum('a', 'b')", "set('a', 'b')"), TEXT),
    "json": ordered("[1]", "[2]"),  # Another name for longtext.
    "date": DATE,
    "datetime(6)": NAIVE,
    "timestamp(6) null": NAIVE,
    "time": TIME,
    "uuid": UUIDS,
    "inet4": ordered("9.0.0.1", "10.0.0.1"),
    "inet6": ordered("2001:db8::9", "2001:db8::10", "2001:DB8:0:0:0:0:0:9"),
    **{name: opaque(shape.format(2), shape.format(3)) for name, shape in SHAPES.items()},
}
SIZES = {"tinyint": 8, "smallint": 16, "integer": 32, "bigint": 64, "hugeint": 128}
DUCKDB = {
    **{name: number(str(1 - 2 ** (bits - 1)), str(2 ** (bits - 1) - 1)) for name, bits in SIZES.items()},
    **{f"u{name}": number("0", str(2**bits - 1)) for name, bits in SIZES.items()},
    "hugeint": number("-5", str(2**127 - 1)),
    "bignum": number("-5", str(10**30)),
    "decimal(38, 2)": number("-5.5", "1e30"),
    **dict.fromkeys(("float", "double"), number("0.1", "10")),
    **dict.fromkeys(("varchar", "blob"), TEXT),
    **dict.fromkeys(("timestamp", "timestamp_s", "timestamp_ms", "timestamp_ns"), NAIVE),
    **dict.fromkeys(("timestamp with time zone", "timestamptz_ns"), ZONED),
    **dict.fromkeys(("time", "time_ns"), TIME),
    "time with time zone": TIMETZ,
    "boolean": TRUTH,
    "date": DATE,
    "interval": INTERVAL,
    "uuid": UUIDS,
    "bit": BITS,
    "enum('small', 'big')": ENUM,
    "json": JSON,
    "variant": Sample("a", "b", "a", "list equal"),
    **dict.fromkeys(("integer[]", "integer[2]"), opaque("[1, 2]", "[1, 3]", "equal")),
    "struct(a integer)": opaque("{a: 1}", "{a: 2}", "equal"),
    "tuple(integer, integer)": opaque("(1, 2)", "(1, 3)"),
    "map(varchar, integer)": opaque("{a=1}", "{a=2}"),
    "union(a varchar, b integer)": opaque("a", "b"),
    "geometry": opaque("POINT (1 1)", "POINT (2 1)"),
}
TEN = datetime(2024, 1, 1, 10)
MOMENT = moment(TEN, TEN + timedelta(seconds=1), NAIVE.listed)
ARROW = {
    **{pa.type_for_alias(f"int{n}"): number(-(2 ** (n - 1)), 2 ** (n - 1) - 1) for n in (8, 16, 32, 64)},
    **{pa.type_for_alias(f"uint{n}"): number(0, 2**n - 1) for n in (8, 16, 32, 64)},
    **dict.fromkeys((pa.float16(), pa.float32(), pa.float64()), number(0.5, 10.0)),
    **dict.fromkeys((pa.decimal32(9, 2), pa.decimal64(18, 2)), number(Decimal("-5.5"), Decimal(10))),
    **dict.fromkeys((pa.decimal128(38, 2), pa.decimal256(76, 38)), number(Decimal("-5.5"), Decimal(10**25))),
    pa.decimal256(76, 2): Sample(Decimal("-5.5"), Decimal(10**70), Decimal("-5.5"), "list equal order"),
    **dict.fromkeys((pa.string(), pa.large_string(), pa.string_view(), pa.dictionary(pa.int8(), pa.string())), TEXT),
    **dict.fromkeys((pa.binary(), pa.large_binary(), pa.binary_view(), pa.binary(1)), ordered(b"a", b"b", "a")),
    **dict.fromkeys((pa.date32(), pa.date64()), moment(date(2024, 1, 1), date(2024, 1, 2), DATE.listed)),
    **{pa.timestamp(unit, zone): MOMENT for unit in ("s", "ms", "us", "ns") for zone in (None, "Asia/Tokyo")},
    **dict.fromkeys((pa.time32("s"), pa.time64("us"), pa.time64("ns")), ordered(time(8, 30), time(10), "8:30")),
    **{pa.duration(unit): ordered(timedelta(minutes=90), timedelta(2), "90 minutes") for unit in ("s", "ns")},
    pa.month_day_nano_interval(): ordered((0, 1, 0), (1, 0, 0), "1 day"),
    pa.bool_(): ordered(False, True, "no"),
    pa.uuid(): ordered(UUID(ID).bytes, UUID(OTHER_ID).bytes, ID.upper()),
    pa.json_(): JSON,
    pa.run_end_encoded(pa.int32(), pa.int64()): number(9, 10),
    **{kind(pa.int8()): opaque([1], [2], "equal") for kind in (pa.list_, pa.large_list)},
    **{kind(pa.int8()): opaque([1], [2], "equal") for kind in (pa.list_view, pa.large_list_view)},
    pa.list_(pa.int8(), 1): opaque([1], [2], "equal"),
    pa.struct({"a": pa.int8()}): opaque({"a": 1}, {"a": 2}, "equal"),
    pa.map_(pa.string(), pa.int8()): opaque([("a", 1)], [("a", 2)]),
}


def columns_of(sample):
    return {"x": [sample.low, sample.low, sample.high, None], "y": [sample.low, sample.high, sample.high, None]}


def faults(sample, check, table=None):
    """What the rules get wrong on the columns of a sample."""
    is_number, is_moment = "number" in sample.works, "moment" in sample.works
    cases = [
        ("", {"check": "not_null"}, 1),
        ("", {"check": "not_blank"}, 1),
        ("list", {"check": "forbidden_values", "values": [sample.listed]}, 2),
        ("list", {"check": "accepted_values", "values": [sample.listed]}, 1),
        ("list", {"check": "required_values", "values": [sample.listed]}, 0),
        ("equal", {"check": "unique"}, 1),
        ("equal", {"check": "compare", "op": "=", "other": "y"}, 1),
        ("order", {"check": "compare", "op": ">=", "other": "y"}, 1),
    ]
    cases += [("equal", {"check": "references", "to": table, "to_column": "y", "nulls": "fail"}, 1)] * bool(table)
    if is_number or is_moment:
        cases += [
            ("", {"check": "between", "max": sample.listed}, 1),
            ("", {"check": "between", "above": sample.listed}, 2),
        ]
        cases += [("", {"check": "no_gaps", "step": "0.5s" if is_moment else 0.5}, 1)]
    if is_number:
        low, high = Fraction(str(sample.low)), Fraction(str(sample.high))
        measures = {"sum": 2 * low + high, "min": low, "max": high}
        cases += [("", {"check": name, "condition": {"geq_to": 0}}, value) for name, value in measures.items()]
    elif "list" not in sample.works or sample in (TIME, INTERVAL, UUIDS, BITS):
        cases += [("never", {"check": "between", "min": 0}, None)]
    outcomes = check(*({"column": "x"} | rule for _, rule, _ in cases)).results
    return [
        f"{rule['check']} {rule.get('op', '')}: {each.value!r} ({each.message}), not {expected}"
        for (needs, rule, expected), each in zip(cases, outcomes, strict=True)
        if (needs in sample.works if each.status == "error" else Fraction(str(each.value)) != expected)
    ]


def table_of(engine, name, sample):
    def literal(value):
        if engine.name == "mysql" and name in SHAPES and value:
            return f"ST_GEOMFROMTEXT('{value}')"
        return "NULL" if value is None else repr(value)

    table = f"{engine.prefix}_{next(engine.numbers)}"
    rows = ", ".join(f"({literal(x)}, {literal(y)})" for x, y in zip(*columns_of(sample).values(), strict=True))
    engine.made.append(table)
    engine.execute(f"CREATE TABLE {table} (x {name}, y {name})", f"INSERT INTO {table} VALUES {rows}")
    return table


def each_of(engine, samples, *marks):
    return [pytest.param(engine, name, sample, id=f"{engine}-{name}", marks=marks) for name, sample in samples.items()]


@pytest.fixture(scope="module")
def own_types(far_engines):
    """The types that Postgres lets users make."""
    made = ["TYPE dq_size AS ENUM ('small', 'big')", "TYPE dq_pair AS (a INT, b INT)", "DOMAIN dq_whole AS INT"]
    far_engines("postgres").execute(*(f"CREATE {each}" for each in (*made, "DOMAIN dq_cents AS dq_whole")))


@pytest.mark.parametrize(
    ("engine_name", "name", "sample"),
    each_of("duckdb", DUCKDB)
    + each_of("postgres", POSTGRES, pytest.mark.service)
    + each_of("mariadb", MARIADB, pytest.mark.service),
)
def test_a_databases_type(far_engines, request, engine_name, name, sample):
    if name.startswith("dq_"):
        request.getfixturevalue("own_types")
    engine = far_engines(engine_name)
    table = table_of(engine, name, sample)
    assert faults(sample, lambda *rules: engine.evaluate(table, *rules), table) == []


@pytest.mark.parametrize("kind", ARROW, ids=str)
def test_an_arrow_type(kind):
    frame = pa.table({name: pa.array(values, kind) for name, values in columns_of(ARROW[kind]).items()})
    assert faults(ARROW[kind], lambda *rules: evaluate(ruleset(*rules), frame, now=NOW)) == []


@pytest.mark.parametrize("kind", [pa.decimal256(76, 38), pa.decimal256(76, 2)], ids=str)
def test_a_wide_decimal_in_parquet(tmp_path, kind):
    columns = {name: pa.array(values, kind) for name, values in columns_of(ARROW[kind]).items()}
    pq.write_table(pa.table(columns), path := tmp_path / "t.parquet")
    assert faults(ARROW[kind], lambda *rules: evaluate(ruleset(*rules), path, now=NOW)) == []
    (outcome,) = evaluate(ruleset({"column": "x", "check": "between", "min": -5.5}), path, now=NOW).results
    assert outcome.status == "pass"


def test_a_wide_decimal_in_a_struct_or_a_list(tmp_path):
    kind, value = pa.decimal256(76, 38), Decimal("-5.5")
    source = pa.table(
        {"s": pa.array([{"x": value}, None], pa.struct({"x": kind})), "l": pa.array([[value], None], pa.list_(kind))}
    )
    rules = [{"column": path, "check": "forbidden_values", "values": [-5.5]} for path in ("s.x", "l[0]")]
    pq.write_table(source, tmp_path / "t.parquet")
    for given in (source, tmp_path / "t.parquet"):
        assert [each.value for each in evaluate(ruleset(*rules), given, now=NOW).results] == [1, 1]


@pytest.mark.parametrize("dense", [False, True])
def test_an_arrow_union(dense):
    codes, offsets, children = pa.array([0], pa.int8()), pa.array([0], pa.int32()), [pa.array([9])]
    column = pa.UnionArray.from_dense(codes, offsets, children) if dense else pa.UnionArray.from_sparse(codes, children)
    rules = ruleset({"column": "x", "check": "forbidden_values", "values": [9]})
    assert evaluate(rules, pa.table({"x": column}), now=NOW).results[0].status == "error"


def words(samples):
    return {name.split("(")[0].strip('"') for name in samples}


def test_no_type_of_duckdb_or_arrow_is_left_out():
    known = {row[0].lower() for row in duckdb.sql("SELECT logical_type FROM duckdb_types()").fetchall()}
    assert known - words(DUCKDB) == {"list", "array", "null", "type"}  # No column is declared by these names.
    ids = {kind.id for kind in ARROW}
    absent = {name for name, value in vars(pa.lib).items() if name.startswith("Type_") and value not in ids}
    # PyArrow can make no array of the two older intervals.
    assert absent == {
        f"Type_{n}" for n in ("NA", "DENSE_UNION", "SPARSE_UNION", "INTERVAL_MONTHS", "INTERVAL_DAY_TIME")
    }


@pytest.mark.service
def test_no_type_of_postgres_or_mariadb_is_left_out(far_engines):
    postgres, mariadb = far_engines("postgres"), far_engines("mariadb")
    # Category A is arrays, and Z is for internal use.
    query = "SELECT typname FROM pg_type WHERE typtype IN ('b', 'r', 'm') AND typcategory NOT IN ('A', 'Z')"
    known = {row[0] for row in postgres.select(postgres.table({"x": "int"}, []), query)}
    assert known - words(POSTGRES) == {"gtsvector"}  # It takes no input.
    query = "SELECT plugin_name FROM information_schema.plugins WHERE plugin_type = 'DATA TYPE'"
    query += " UNION SELECT data_type FROM information_schema.columns WHERE table_schema IN ('mysql', 'sys')"
    known = {row[0] for row in mariadb.select(mariadb.table({"x": "int"}, []), query)}
    assert known - {name.split()[0] for name in words(MARIADB)} == set()


@pytest.mark.service
@pytest.mark.parametrize(("engine_name", "name"), [("postgres", "inet"), ("mariadb", "inet4")])
def test_an_address_has_the_text_that_people_write(far_engines, engine_name, name):
    engine = far_engines(engine_name)
    table = table_of(engine, name, ordered("9.0.0.1", "10.0.0.1"))
    rules = [{"check": "format", "format": "ipv4"}, {"check": "accepted_values", "values": ["::1"]}]
    assert engine.observe(table, *({"column": "x"} | rule for rule in rules)) == [0, 3]


@pytest.mark.service
def test_mariadb_hides_no_overflow_and_no_date_of_zeros(far_engines):
    engine = far_engines("mariadb")
    total = {"column": "x", "check": "sum", "condition": {"geq_to": 0}}
    assert "out of range" in engine.evaluate(engine.table({"x": "float"}, [1.7e308] * 2), total).results[0].message
    rules = [
        {"column": "x", "check": "between", "min": "2000-01-01"},
        {"column": "x", "check": "no_gaps", "step": "1d"},
    ]
    for name in ("date", "timestamp null"):
        assert engine.observe(table_of(engine, name, ordered("2024-01-01", "0000-00-00")), *rules) == [1, 1]


def test_what_cannot_be_compared_says_why():
    frame = pa.table({"at": [time(8)], "tags": [["a"]], "word": ["08:00"], "id": pa.array([UUID(ID).bytes], pa.uuid())})
    frame = frame.append_column("upper", [[ID.upper()]])
    rules = {
        "write it like '08:30:00'": {"column": "at", "check": "forbidden_values", "values": ["8am"]},
        "is VARCHAR[], but the rule needs text": {"column": "tags", "check": "length", "max": 3},
        "TIME cannot be compared with VARCHAR": {"column": "at", "check": "compare", "op": "!=", "other": "word"},
        "needs dates or timestamps": {"column": "at", "check": "freshness", "max_age": "1d"},
    }
    same = {"column": "id", "check": "compare", "op": "=", "other": "upper"}
    *errors, fine = evaluate(ruleset(*rules.values(), same), frame, now=NOW).results
    assert [words for words, each in zip(rules, errors, strict=True) if words not in each.message] == []
    assert fine.status == "pass"
