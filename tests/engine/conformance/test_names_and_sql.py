import pytest
from support.engines import NOW, ruleset

from dq_ledger.engine.evaluate import evaluate, explain
from dq_ledger.rules.ruleset import RuleSet

ROWS = {"check": "row_count", "condition": {"geq_to": 0}}


def custom(sql, **keys):
    return {"check": "custom_sql", "sql": sql, "condition": {"geq_to": 0}} | keys


@pytest.fixture(scope="module")
def days(engine):
    rows = [(1, 1, "Ann"), (1, 2, "a%s :x ?"), (1, 3, "secret@example.org"), (2, 1, None), (2, 2, None)]
    return engine.table({"d": "int", "x": "int", "name": "text"}, rows)


def test_column_names_are_taken_as_written(engine):
    names = ["order", "Order Date", 'a"b', "größe", "a`b", "a.b", "50%", "it's", "{x}"]
    table = engine.table(dict.fromkeys(names, "int"), [(1,) * len(names), (None,) * len(names)])
    rules = [{"column": name, "check": "not_null"} for name in [*names, "ORDER DATE"]]
    assert engine.observe(table, *rules, {"columns": names, "check": "unique"}) == [1] * len(rules) + [0]


def test_table_names_may_be_quoted_or_reserved(engine):
    schema = f"My Schema {engine.prefix}" if engine.name in ("postgres", "duckdb", "mysql") else None
    word = (engine.dialect.fold or str)("select")
    name = ".".join(engine.quoted(part) for part in (schema, word) if part)
    engine.execute(*[f"CREATE SCHEMA {engine.quoted(schema or '')}"] * bool(schema))
    try:
        engine.table({"x": "int"}, [1], name)
        for spelling in [f'"{schema}"."select"', f"{schema}.select"] if schema else [f'"{word}"', "select"]:
            assert engine.observe(spelling, ROWS, custom("SELECT COUNT({table}.x) FROM {table}")) == [1, 1]
    finally:
        engine.execute(f"DROP TABLE {engine.made.pop()}" if engine.made else f"DROP VIEW {name}")
        engine.execute(*[f"DROP SCHEMA {engine.quoted(schema or '')}"] * bool(schema))


def test_sql_reaches_the_database_as_typed(engine, days):
    wheres = [
        "name LIKE 'An%'",
        "name = 'a%s :x ?'",
        "x = 3 -- or; none",
        "/* a; b */ x = 3;",
        "name <> '{table}' AND x = 1",
    ]
    assert engine.observe(days, *(ROWS | {"where": where} for where in wheres)) == [1] * len(wheres)


def test_a_rules_where_stays_within_the_partition(engine, days):
    assert engine.observe(days, ROWS | {"where": "x = 1 OR x = 2"}, where="d = 1 OR d = 7") == [2]


def test_table_stands_for_the_rows_in_scope(engine, days):
    queries = [
        "SELECT COUNT(*) FROM {table}",
        "SELECT COUNT(t.x) FROM {table} AS t",
        "SELECT COUNT(t.x) FROM {table} t;",
    ]
    queries += ["WITH a AS (SELECT x FROM {table}) SELECT COUNT(*) FROM a JOIN { table } b ON a.x = b.x"]
    failing = {"check": "failing_rows", "sql": "SELECT x FROM {table} WHERE x > 1"}
    rules = [*map(custom, queries), custom(queries[0], where="x > 2"), failing]
    outcomes = engine.evaluate(days, *rules, where="d = 1").results
    assert [each.value for each in outcomes] == [3, 3, 3, 3, 1, 2]
    assert sorted(engine.select(days, outcomes[-1].failing_sql)) == [(2,), (3,)]


def test_sql_that_writes_is_refused(engine, days):
    queries = [
        "DELETE FROM {table}",
        f"SELECT 1; DELETE FROM {days}",
        f"DROP TABLE {days}",
        f"SELECT 1 INTO other FROM {days}",
    ]
    queries += [f"WITH gone AS (DELETE FROM {days} RETURNING x) SELECT COUNT(*) FROM gone", f"UPDATE {days} SET x = 0"]
    wheres = [f"1 = 1); DELETE FROM {days}; SELECT (1", "1 = 1) OR (1 = 1", "1 = 1 UNION SELECT 1"]
    outcomes = engine.evaluate(days, *map(custom, queries), *(ROWS | {"where": each} for each in wheres)).results
    assert {each.status for each in outcomes} == {"error"}
    assert engine.observe(days, {"column": "x", "check": "sum", "condition": {"geq_to": 0}}) == [9]


def test_custom_sql_gives_one_value_that_is_no_text(engine, days):
    queries = [
        "SELECT x FROM {table}",
        "SELECT 1 AS a, 2 AS b",
        "SELECT MAX(name) FROM {table}",
        "SELECT x FROM {table} WHERE x > 9",
    ]
    outcomes = engine.evaluate(days, *map(custom, queries)).results
    assert [(each.status, each.value) for each in outcomes] == [("error", None)] * 3 + [("fail", None)]
    assert "secret" not in repr([each.message for each in outcomes])


def test_a_bad_rule_costs_only_itself_and_quotes_no_cell(engine, days):
    # SQLite and MariaDB cast any text to a number.
    raising = {"sqlite": "JSON_EXTRACT('{}', name) IS NULL", "mysql": "EXP(LENGTH(name) * 1000) > 0"}
    raising["bigquery"] = "CAST(name AS INT64) > 0"
    cast = {"check": "expression", "sql": raising.get(engine.name, "CAST(name AS INTEGER) > 0"), "where": "x = 3"}
    bad = [
        {"column": "nmae", "check": "not_null"},
        cast,
        {"check": "expression", "sql": f"{engine.quoted('nope')} = 1"},
    ]
    good = [{"column": "x", "check": "between", "max": n} for n in range(27)]
    outcomes = engine.evaluate(days, *good[:9], *bad, *good[9:], cast | {"where": "x = 9"}).results
    assert [each.value for each in outcomes if each.status != "error"] == [5, 3, 1] + [0] * 25
    missing, failed, unknown = (each.message for each in outcomes[9:12])
    assert missing.lower() == "there is no column 'nmae'; did you mean 'name'?"
    assert "secret" not in failed
    assert "nope" in unknown


def test_two_thousand_rules_are_split_to_fit(engine, days):
    evaluation = engine.evaluate(days, *({"column": "x", "check": "between", "max": n} for n in range(2000)))
    assert [each.value for each in evaluation.results] == [5, 3, 1] + [0] * 1997
    assert 2 <= len(evaluation.queries) <= 6


def test_yaml_values_mean_the_text_that_was_typed(engine, tmp_path):
    (path := tmp_path / "rules.yaml").write_text(
        "rules: [{column: x, check: accepted_values, values: [NO, yes, 010, 1.10, 2024-01-01]}]"
    )
    table = engine.table({"x": "text"}, ["NO", "yes", "010", "1.10", "2024-01-01", "false", "8", "10", "1.1"])
    assert evaluate(RuleSet.from_file(path), engine.source, table=table, now=NOW).results[0].value == 4


@pytest.mark.parametrize(
    ("table", "where", "cause"), [("nowhere", None, "nowhere"), (None, "nope = 1", "nope"), (None, "d = = 1", "where")]
)
def test_rows_that_cannot_be_read_give_one_message(engine, days, table, where, cause):
    evaluation = engine.evaluate(table or days, ROWS, {"column": "x", "check": "unique"}, where=where)
    assert cause in evaluation.unreachable.lower()
    assert [(each.status, each.message) for each in evaluation.results] == [("error", evaluation.unreachable)] * 2


def test_explain_gives_the_queries_and_runs_none(engine, days):
    rules = RuleSet(name="x", rules=[custom("SELECT nope FROM {table}"), {"column": "gone", "check": "unique"}])
    count, query, note = explain(rules, engine.source, table=days, where="d = 1")
    assert engine.select(days, count) == [(3,)]
    assert query.startswith("SELECT nope FROM (SELECT * FROM")
    assert note.startswith("-- gone_unique: error: there is no column")


def test_schema_names_what_differs(engine, days):
    wanted = {"check": "schema", "columns": {"D": "number", "name": "integer", "gone": None}, "allow_extra": False}
    differs, same = engine.evaluate(
        days, wanted, {"check": "schema", "columns": {"x": "number", "name": "text"}}
    ).results
    assert (differs.value, same.status) == (3, "pass")
    assert all(part in differs.message.lower() for part in ("'gone' is missing", "not integer", "'x' is not expected"))


def test_a_column_beside_an_aggregate_is_an_error_and_not_one_rows_verdict(engine):
    table = engine.table({"a": "int"}, [1, 1, 1, 900])
    rules = [{"check": "expression", "sql": f"a < 2 * {mean}"} for mean in ("AVG(a)", "(SELECT AVG(a) FROM {table})")]
    rules.append({"check": "expression", "sql": "COUNT(*) > a", "group_by": "a"})
    seen = [(each.status, each.value) for each in engine.evaluate(table, *rules).results]
    assert seen == [("error", None), ("fail", 1), ("fail", 1)]


def test_an_expression_may_start_with_replace(engine, days):
    assert engine.observe(days, ROWS | {"where": "REPLACE(name, 'A', 'E') = 'Enn'"}) == [1]


def test_with_may_not_hide_the_table():
    queries = [
        "WITH data AS (SELECT 1 AS x) SELECT * FROM {table} WHERE x < 0",
        "WITH data AS (SELECT * FROM {table}) SELECT * FROM data WHERE x < 0",
    ]
    rules = ruleset(*({"check": "failing_rows", "sql": sql} for sql in queries))
    assert [each.status for each in evaluate(rules, [{"x": -1}], now=NOW).results] == ["error", "fail"]


def test_no_table_function_of_duckdb_writes_a_file(engines, tmp_path):
    duckdb = engines("duckdb")
    call = f"enable_logging(storage = 'file', storage_path = '{tmp_path}/log')"
    quoted = call.replace("'", "''")
    sources = [call, f"main.{call}", f"(SELECT 1), LATERAL {call}", f"query('FROM {quoted}')"]
    sources += ["range(3)", "generate_series(1, 3)", "unnest([1, 2, 3])", "json_each('[1, 2, 3]')"]
    rules = [custom(f"SELECT COUNT(*) FROM {source}") for source in sources]
    outcomes = duckdb.evaluate(duckdb.table({"x": "int"}, [1]), *rules).results
    assert [each.value for each in outcomes] == [None] * 4 + [3] * 4
    assert list(tmp_path.iterdir()) == []
