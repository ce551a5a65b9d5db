"""The planner's shortcuts change the queries, and never the results."""

from dataclasses import replace

import duckdb
import pytest
from support.engines import NOW, ruleset

from dq_ledger.engine.compile import request_of
from dq_ledger.engine.evaluate import evaluate
from dq_ledger.engine.plan import QueryPlan, fetch
from dq_ledger.engine.sources.opening import open_source

RULES = ruleset(
    {"column": "id", "check": "unique"},
    {"column": "code", "check": "matches", "pattern": "^a$", "nulls": "fail"},
    {"column": "code", "check": "accepted_values", "values": ["a", "b"]},
    {"column": "code", "check": "not_null"},
    {"column": "id", "check": "between", "min": 0},
).rules
ROWS = [(-(2**63), "a"), (-1, "A"), (63, "A"), (63, "b"), (2**63 - 1, None), (None, "a "), (None, "a")]


@pytest.mark.parametrize(("name", "queries"), [("duckdb", 3), pytest.param("postgres", 3, marks=pytest.mark.service)])
@pytest.mark.parametrize("sparse", [frozenset(), frozenset({"id"})])
def test_a_large_table_gets_several_queries_and_a_small_one_gets_one(engines, name, queries, sparse):
    with open_source(engines(name).source, engines(name).table({"id": "int", "code": "text"}, ROWS)) as data:
        for small, count in ((True, 1), (False, queries)):
            table = replace(data.rows.table, small=small, repetitive=frozenset({"code"}), sparse=sparse)
            plan = QueryPlan([request_of(rule, replace(data.rows, table=table)) for rule in RULES])
            answers = fetch(plan, data.source)
            assert [answers.groups(n)[0][0]["failing"] for n in range(len(RULES))] == [1, 5, 3, 1, 2]
            assert len(plan.queries) == count


@pytest.mark.service
def test_postgres_statistics_say_which_columns_repeat(engines):
    postgres = engines("postgres")
    table = postgres.table({"few": "text", "many": "text"}, [("a", str(n)) for n in range(500)])
    postgres.execute(f"ANALYZE {table}")
    with open_source(postgres.source, table) as data:
        assert data.rows.table.repetitive == {"few"}


def test_a_plan_is_not_reused_after_the_table_or_the_rules_change(sqlite):
    table, rule = sqlite.table({"x": "int"}, [1]), {"column": "y", "check": "between", "max": 1}
    assert sqlite.evaluate(table, rule).results[0].status == "error"
    sqlite.execute(f"ALTER TABLE {table} ADD COLUMN y INTEGER DEFAULT 2")
    assert [sqlite.observe(table, each) for each in (rule, rule | {"max": 2})] == [[1], [0]]


def test_a_path_leads_into_a_struct(tmp_path):
    with duckdb.connect(tmp_path / "a.db") as connection:
        connection.execute("""CREATE TABLE t AS SELECT {'to': {'zip code': 5}, 'doc': '{"a": 7}'} AS s""")
    rules = ruleset(
        *(
            {"column": path, "check": "max", "condition": {"geq_to": 0}}
            for path in ("s.to.zip code", "S.doc.a", "s.too")
        )
    )
    outcomes = evaluate(rules, f"duckdb:///{tmp_path}/a.db", table="t", now=NOW).results
    assert [each.value for each in outcomes] == [5, 7, None]
    assert outcomes[2].message == "'s.too' has no field 'too' (did you mean 'to'?)"
