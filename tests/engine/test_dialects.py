"""Engines that the tests cannot run: each check must at least compile to SQL that parses in their dialect."""

import re
from itertools import product

import duckdb
import pytest
import sqlglot
import yaml
from sqlglot import exp
from support.engines import ruleset

from dq_ledger.engine.compile import request_of
from dq_ledger.engine.plan import QueryPlan
from dq_ledger.engine.sql.dialects import DIALECTS, dialect_named
from dq_ledger.engine.sql.expressions import Expressions
from dq_ledger.engine.sql.table import Rows, Table, column_of, first_rows, name_parts
from dq_ledger.engine.sql.terms import literal
from dq_ledger.rules.checks.history import HistoryCheck
from dq_ledger.rules.formats import MOMENT
from dq_ledger.rules.rule import CHECKS
from dq_ledger.rules.sql import CheckError, Column
from dq_ledger.rules.values import NUMBER

KINDS = {"id": "integer", "customer_id": "integer", "amount": "float", "created_at": "timestamp", "shipped_at": "text"}
KINDS |= {"status": "text", "email": "text", "zip": "text", "doc": "json", "weight": "float32"}
RULES = [yaml.safe_load(check.example) for check in CHECKS.values() if not issubclass(check, HistoryCheck)]
RULES += [
    {"column": "zip", "check": "format", "format": "iban"},
    {"column": "created_at", "check": "no_gaps", "step": "1h"},
]
RULES += [{"column": "amount", "check": "outliers", "group_by": "zip"}, {"check": "reconcile", "to": "t", "key": "id"}]
RULES += [
    {"column": "weight", "check": "between", "min": 0},
    {"column": "zip", "check": "compare", "op": "<", "other": "id"},
]
JSON_RULES = {
    "is_json": {"column": "zip", "check": "format", "format": "json"},
    "json_value": {"column": "doc.a[0]", "check": "between", "min": 0},
}


def orders(dialect):
    return Table(dialect, "orders", "orders", tuple(Column(name, kind, kind) for name, kind in KINDS.items()))


def expressions(name):
    return Expressions(Rows(orders(dialect_named(name))))


@pytest.mark.parametrize(
    "dialect", [each for each in DIALECTS if not each.splits and not each.loose], ids=lambda each: each.name
)
def test_each_check_compiles(dialect):
    table, rules = orders(dialect), RULES + [rule for needs, rule in JSON_RULES.items() if getattr(dialect, needs)]
    plan = QueryPlan([request_of(rule, Rows(table), lambda *_: table) for rule in ruleset(*rules).rules])
    assert {sqlglot.parse_one(query.sql, read=dialect.sqlglot).key for query in plan.queries} == {"select"}
    # Scans are billed, so all aggregates of the plain table share one.
    assert sum(bool(query.scan and not query.scan.rows.layers) for query in plan.queries) == 1


@pytest.mark.parametrize(
    ("name", "type_name", "kind"),
    [
        ("snowflake", "NUMBER(38,0)", "decimal"),
        ("snowflake", "FLOAT", "float"),
        ("snowflake", "VARCHAR(16777216) COLLATE 'en-ci'", "text"),
        ("snowflake", "TIMESTAMP_NTZ(9)", "timestamp"),
        ("snowflake", "TIMESTAMP_LTZ(9)", "timestamptz"),
        ("snowflake", "VARIANT", "json"),
        ("bigquery", "INT64", "integer"),
        ("bigquery", "TIMESTAMP", "timestamptz"),
        ("bigquery", "DATETIME", "timestamp"),
        ("bigquery", "STRUCT<a STRING>", "struct"),
        ("redshift", "character varying", "text"),
        ("databricks", "timestamp", "timestamptz"),
        ("trino", "timestamp(3) with time zone", "timestamptz"),
        ("trino", "row(a bigint)", "struct"),
        ("mssql", "float", "float"),
        ("mssql", "nvarchar(max)", "text"),
        ("mssql", "datetimeoffset(7)", "timestamptz"),
        ("mysql", "int(5) unsigned zerofill", "integer"),
        ("postgres", "integer[]", "other"),
    ],
)
def test_types_are_known_by_the_engines_names(name, type_name, kind):
    assert column_of(dialect_named(name), "x", type_name).kind == kind


@pytest.mark.parametrize(
    ("name", "sql"),
    [
        ("snowflake", '"SHOP"."My.Orders"'),
        ("postgres", '"shop"."My.Orders"'),
        ("mssql", "[Shop].[My.Orders]"),
        ("new", 'Shop."My.Orders"'),
    ],
)
def test_a_table_name_folds_as_it_does_in_the_engine(name, sql):
    assert ".".join(part for _, part in name_parts(dialect_named(name), 'Shop."My.Orders"')) == sql


def test_one_pair_of_quotes_may_hold_a_whole_name_in_bigquery():
    assert [part for part, _ in name_parts(dialect_named("bigquery"), "`my-shop.sales.orders`")] == [
        "my-shop",
        "sales",
        "orders",
    ]


@pytest.mark.parametrize(("name", "needs"), [("snowflake", "is_json"), ("redshift", "json_value")])
def test_what_an_engine_could_pass_wrongly_is_the_rules_error(name, needs):
    dialect = dialect_named(name)
    with pytest.raises(CheckError, match=f"JSON, which {dialect.name} lacks; use expression"):
        request_of(ruleset(JSON_RULES[needs]).rules[0], Rows(orders(dialect)))


@pytest.mark.parametrize(
    ("name", "spelling"),
    [
        ("snowflake", r"""REGEXP_INSTR(COLLATE("zip", ''), '^[aA]\\.$', 1, 1, 0, 'c') > 0"""),
        ("bigquery", r"REGEXP_CONTAINS(COLLATE(`zip`, ''), '^[aA]\\.$')"),
        ("redshift", r"""REGEXP_INSTR(COLLATE("zip", 'case_sensitive'), '^[aA]\\.\\z', 1, 1, 0, 'p') > 0"""),
        ("databricks", r"`zip` COLLATE UTF8_BINARY RLIKE '^[aA]\\.\\z'"),
        ("trino", r"""REGEXP_LIKE("zip", '^[aA]\.\z')"""),
        ("mssql", r"REGEXP_LIKE([zip], N'^[aA]\.$', 'c')"),
    ],
)
def test_a_pattern_is_searched_for_in_the_engines_flavor(name, spelling):
    sql = expressions(name)
    assert spelling in sql.matches(sql.column("zip"), r"(?i)^a\.$").sql


@pytest.mark.parametrize(
    ("name", "spelling"),
    [
        *((name, r"'it\'s \\d'") for name in ("snowflake", "bigquery", "redshift", "databricks")),
        ("trino", r"'it''s \d'"),
        ("mssql", r"N'it''s \d'"),
    ],
)
def test_text_is_escaped_as_the_engine_reads_it(name, spelling):
    assert literal(dialect_named(name), r"it's \d").sql == spelling


@pytest.mark.parametrize(
    ("name", "path", "spelling"),
    [
        ("snowflake", "doc[0]", ", '[0]')"),
        ("bigquery", "doc.a", """NULLIF(NULLIF(FORMAT('%t', JSON_QUERY(`doc`, '$."a"')), 'NULL'), 'null')"""),
        ("mssql", "doc.a", """> 4000 THEN JSON_VALUE([doc], N'strict ' + N'$."a"') END"""),
    ],
)
def test_a_path_is_null_only_where_the_json_has_no_value(name, path, spelling):
    assert spelling in expressions(name).column(path).sql


@pytest.mark.parametrize("name", ["snowflake", "bigquery", "trino"])
def test_text_is_trimmed_and_completed_before_a_strict_cast(name):
    sql = expressions(name)
    assert sqlglot.parse_one(sql.number(sql.column("zip")).sql, read=name).find(exp.Trim)
    completed = sqlglot.parse_one(sql.moment(sql.column("zip")).sql, read=name).find(exp.Replace)
    for collated in completed.find_all(exp.Collate):
        collated.replace(collated.this)
    query = f"SELECT {completed.sql('duckdb')} FROM (SELECT ? AS zip)".replace("$1", r"\1").replace("$2", r"\2")
    spellings = {
        "2024-01-31": "2024-01-31T00:00:00",
        "2024-01-31 10:20": "2024-01-31T10:20:00",
        "2024-01-31T10:20Z": "2024-01-31T10:20:00Z",
        "2024-01-31 10:20-05": "2024-01-31T10:20:00-05:00",
        "2024-01-31 10:20:30+0530": "2024-01-31T10:20:30+05:30",
        "2024-01-31T10:20:30.123456789-01:00": "2024-01-31T10:20:30.123456-01:00",
    }
    with duckdb.connect() as engine:
        assert {text: engine.execute(query, [text]).fetchone()[0] for text in spellings} == spellings


@pytest.mark.parametrize("name", ["snowflake", "redshift"])
@pytest.mark.parametrize(("pattern", "found"), [(r"^\s*$", True), ("a?", True), ("^a+$", False)])
def test_a_pattern_that_empty_text_matches_is_found_in_it(name, pattern, found):
    sql = expressions(name)
    assert ('LENGTH("zip") = 0 OR ' in sql.matches(sql.column("zip"), pattern).sql) == found


@pytest.mark.parametrize(
    ("name", "text", "spelling"),
    [("databricks", "${env:HOME}", r"'$\{env:HOME}'"), ("mssql", "a\\\r\nb\\c", "N'a\\\\\n\r\nb\\c'")],
)
def test_what_an_engine_would_take_out_of_text_is_escaped(name, text, spelling):
    assert literal(dialect_named(name), text).sql == spelling


def as_sql_server_would_cast(term, texts):
    """For each text, what the term hands to its cast. DuckDB has the same text functions."""
    tree = sqlglot.parse_one(term.sql, read="tsql").find(exp.Case)
    for node in [*tree.find_all(exp.Collate, exp.TryCast)]:
        node.replace(node.this)
    query = f"SELECT {tree.sql('duckdb')} FROM (SELECT UNNEST(?) AS zip)"
    with duckdb.connect() as engine:
        return dict(zip(texts, (row[0] for row in engine.execute(query, [texts]).fetchall()), strict=True))


def test_sql_server_casts_only_what_is_a_number_elsewhere():
    sql, texts = expressions("mssql"), ["".join(each) for size in range(6) for each in product("1.E+- d", repeat=size)]
    cast = as_sql_server_would_cast(sql.number(sql.column("zip")), [*texts, "1e1000", "$1", "1,5"])
    assert [text for text, value in cast.items() if bool(value) != bool(re.fullmatch(f" *{NUMBER} *", text))] == []


def test_sql_server_casts_only_iso_times_and_gives_each_a_full_zone():
    sql = expressions("mssql")
    spellings = {
        "2024-01-31": "2024-01-31",
        "2024-01-31T10:20Z": "2024-01-31 10:20+00:00",
        "2024-01-31 10:20-05": "2024-01-31 10:20-05:00",
        "2024-01-31 10:20:30+0530": "2024-01-31 10:20:30+05:30",
        "2024-01-31T10:20:30.123-01:00": "2024-01-31 10:20:30.123-01:00",
    }
    spellings |= dict.fromkeys(["2024-1-5", "2024-Jan-31", "2024-01-31 2PM", "2024-01-31 10:20:30:123", "2024-01-31 "])
    assert as_sql_server_would_cast(sql.moment(sql.column("zip")), list(spellings)) == spellings
    assert all(bool(re.search(MOMENT, text)) == bool(cast) for text, cast in spellings.items())


def test_sql_server_aggregates_no_bit_and_no_subquery():
    dialect = dialect_named("mssql")
    table = Table(dialect, "t", "t", (column_of(dialect, "flag", "bit"), column_of(dialect, "x", "int")))
    known = "x IN (SELECT x FROM other)"
    rules = [{"column": "flag", "check": check, "condition": {"geq_to": 0}} for check in ("min", "sum", "null_count")]
    rules += [*(rule | {"where": known} for rule in rules), {"check": "expression", "sql": known}]
    rules += [{"column": "x", "check": "unique", "where": known}]
    for query in QueryPlan([request_of(rule, Rows(table)) for rule in ruleset(*rules).rules]).queries:
        for aggregate in sqlglot.parse_one(query.sql, read="tsql").find_all(exp.AggFunc):
            assert not aggregate.find(exp.Select)
            assert all(each.parent.key == "cast" for each in aggregate.find_all(exp.Column) if each.name == "flag")


@pytest.mark.parametrize(("name", "sql"), [("redshift", "{} LIMIT 5"), ("mssql", "{}")])
def test_a_quarantines_rows_are_limited_by_the_engine(name, sql):
    rows = f"SELECT {'TOP 5 ' * (name == 'mssql')}* FROM (SELECT 1) dq_rows"
    assert first_rows(dialect_named(name), "SELECT 1", 5) == sql.format(rows)
