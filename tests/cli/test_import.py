import json

import pytest

from dq_ledger import RuleSet
from dq_ledger.authoring.rule_file import keys_of


@pytest.fixture
def imported(dq, tmp_path):
    """The rules as written, and why each other thing was left out."""

    def run(kind, name, text, *options):
        (tmp_path / name).write_text(text)
        ran = dq("import", kind, tmp_path / name, "-o", tmp_path / "rules.yaml", "--json", *options)
        assert ran.status == 0, ran.err
        left_out = {each["name"]: each["reason"] for each in ran.json["left_out"]}
        assert all(f"# Left out: {name}" in (tmp_path / "rules.yaml").read_text() for name in left_out)
        return [keys_of(rule) for rule in RuleSet.from_file(tmp_path / "rules.yaml").rules], left_out

    return run


DAG = """
raise SystemExit("a DAG file is never run")
from airflow.providers.common.sql.operators.sql import SQLTableCheckOperator as Whole
NONE = {"equal_to": 0}
MAPPING = {"id": {"null_check": NONE, "min": {"geq_to": "a"}}}
GROWN = {"a": {"check_statement": "a > 0"}}
GROWN["b"] = {"check_statement": "b > 0"}
sql.SQLColumnCheckOperator(task_id="a", table="orders", column_mapping=MAPPING, partition_clause="day = '{{ ds }}'")
Whole(task_id="b", table="orders", checks={"sums": {"check_statement": "a < b"}})
Whole(task_id="c", table="orders", checks=GROWN)
Whole(task_id="d", table="users", checks={"any": {"check_statement": "COUNT(*) > 0"}})
SQLCheckOperator(task_id="e", sql="SELECT 1")
SQLValueCheckOperator(task_id="f", sql="SELECT COUNT(*) FROM shop.orders", pass_value=1)
SQLValueCheckOperator(task_id="g", sql="SELECT COUNT(*) FROM users", pass_value=1)
SQLValueCheckOperator(task_id="h", sql="SELECT COUNT(*) FROM orders_2", pass_value=1)
"""


def test_a_dag_file_is_read_and_not_run(imported):
    rules, left_out = imported("common-sql", "dag.py", DAG, "--table", "orders")
    assert [(rule["name"], rule.get("where")) for rule in rules] == [
        ("id_null_check", "day = '{{ ds }}'"), ("partition_has_rows", "day = '{{ ds }}'"), ("sums", None), ("f", None),
    ]  # fmt: skip
    assert list(left_out) == ["SQLTableCheckOperator on line 10", "SQLCheckOperator on line 12", "h", "id_min"]


@pytest.mark.parametrize("wrap", [lambda mapping: mapping, lambda mapping: {"column_mapping": mapping}])
def test_a_mapping_is_read_from_json(imported, wrap):
    rules, left_out = imported(
        "common-sql", "m.json", json.dumps(wrap({"id": {"max": {"leq_to": 5, "tolerance": 0.1}}}))
    )
    assert (rules, left_out) == ([{"check": "max", "column": "id", "condition": {"leq_to": 5, "tolerance": 0.1}}], {})


SCHEMA = """
version: 2
models:
  - name: orders
    data_tests:
      - unique: {column_name: "a || b"}
      - my_own_test
    columns:
      - name: id
        constraints: [{type: primary_key}]
        tests:
          - unique
          - unique: {config: {where: "live", severity: WARN}}
          - not_null: {error_if: ">10", warn_if: ">=3"}
          - relationships: {arguments: {to: "source('shop', 'ids')", field: key}}
          - {test_name: dbt_utils.expression_is_true, name: odd, expression: "% 2 = 1"}
      - name: country
        data_tests:
          - accepted_values: {values: ['NO', '010'], quote: true}
          - accepted_values: {values: ["L'Aquila"]}
          - not_null: {where: "day > '{{ var('start') }}'"}
          - dbt_utils.not_constant: {config: {enabled: False}}
          - dbt_utils.at_least_one: {grouped_by: [a]}
          - dbt_expectations.expect_column_values_to_be_between: {min_value: 1, strictly: True, row_condition: a > 1}
  - {name: users, columns: [{name: id, tests: [unique]}]}
"""


def test_dbt_tests_in_each_of_their_forms(imported):
    rules, left_out = imported("dbt", "schema.yml", SCHEMA, "--model", "orders")
    assert rules == [
        {"name": "unique", "check": "failing_rows"}
        | {"sql": "SELECT a || b FROM {table} WHERE a || b IS NOT NULL GROUP BY a || b HAVING COUNT(*) > 1"},
        {"check": "unique", "column": "id"},
        {"name": "id_unique_2", "check": "unique", "column": "id", "severity": "warn", "where": "live"},
        {"check": "not_null", "column": "id", "condition": {"leq_to": 10}, "warn_condition": {"leq_to": 2}},
        {"check": "references", "column": "id", "to": "shop.ids", "to_column": "key"},
        {"name": "odd", "check": "expression", "column": "id", "sql": "id % 2 = 1"},
        {"check": "accepted_values", "column": "country", "values": ["NO", "010"]},
        {"check": "between", "column": "country", "above": 1, "where": "a > 1"},
    ]
    assert list(left_out) == [
        "my_own_test()", "accepted_values(country)", "not_null(country)", "dbt_utils.not_constant(country)",
        "dbt_utils.at_least_one(country)", "constraints(id)",
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("table", "name"),
    [("f'{BASE}_audit'", "orders_audit"), ("BASE + '_audit'", "orders_audit"), ("f'{env.name()}.t'", "env_name.t")],
)
def test_a_table_that_is_worked_out_gets_a_plain_name(imported, tmp_path, table, name):
    task = f"SQLTableCheckOperator(table={table}, checks={{'a': {{'check_statement': 'a > 0'}}}})"
    imported("common-sql", "dag.py", f"BASE = 'orders'\n{task}")
    assert RuleSet.from_file(tmp_path / "rules.yaml").name == name


def test_an_old_suite_keeps_its_mostly_and_lists_the_rest(imported):
    expectations = [
        ("expect_column_values_to_not_be_null", {"column": "a", "mostly": 0.95}),
        ("expect_column_values_to_be_in_set", {"column": "order", "value_set": [1], "mostly": 0.9}),
        ("expect_column_to_exist", {"column": "a"}),
        ("expect_column_values_to_be_unique", {"column": "a", "mostly": 0.9}),
        ("expect_column_values_to_be_between", {"column": "a", "min_value": 0, "row_condition": 'b=="x"'}),
        ("expect_column_max_to_be_between", {"column": "a", "max_value": {"$PARAMETER": "top"}}),
        ("expect_column_kl_divergence_to_be_less_than", {"column": "a"}),
    ]
    suite = {"expectations": [{"expectation_type": kind, "kwargs": keys} for kind, keys in expectations]}
    rules, left_out = imported("gx", "suite.json", json.dumps(suite))
    assert [(rule["check"], rule.get("condition"), rule.get("where")) for rule in rules] == [
        ("not_null", {"leq_to": 0.05}, None),
        ("accepted_values", {"leq_to": 0.1}, '"order" IS NOT NULL'),
        ("schema", None, None),
    ]
    assert list(left_out) == [f"{kind}(a)" for kind, _ in expectations[3:]]


@pytest.mark.parametrize(
    ("kind", "name", "text", "message"),
    [
        ("common-sql", "dag.py", DAG, "give --table with one of: orders, users"),
        ("common-sql", "dag.py", "def (", "cannot be read as Python"),
        ("common-sql", "dag.py", "SQLCheckOperator(sql='')", "Left out: SQLCheckOperator on line 1"),
        ("common-sql", "m.yaml", "id: 3", "are dicts"),
        ("dbt", "schema.yml", SCHEMA, "give --model with one of: orders, users"),
        ("dbt", "schema.yml", "models: [3]", "is not laid out"),
        ("dbt", "schema.yml", "", "is not laid out"),
        ("gx", "suite.json", "{}", "no list of 'expectations'"),
        ("gx", "suite.json", '{"expectations": [1]}', "expectation 1 is not"),
    ],
)
def test_a_file_that_will_not_do_gets_a_message(dq, tmp_path, kind, name, text, message):
    (tmp_path / name).write_text(text)
    ran = dq("import", kind, tmp_path / name, "-o", tmp_path / "rules.yaml")
    assert (ran.status, message in ran.err, (tmp_path / "rules.yaml").exists()) == (2, True, False), ran.err


@pytest.mark.parametrize("mapped", ["expand(partition_clause=DAYS)", "expand_kwargs(EACH)"])
def test_a_task_whose_checks_or_rows_are_mapped_is_listed(imported, mapped):
    task = 'SQLTableCheckOperator{}(table="t", checks={{"{}": {{"check_statement": "a > 0"}}}})'
    text = f"{task.format('', 'plain')}\n{task.format('.partial', 'mapped')}.{mapped}"
    rules, left_out = imported("common-sql", "dag.py", text)
    assert ([rule["name"] for rule in rules], list(left_out)) == (["plain"], ["SQLTableCheckOperator on line 2"])


@pytest.mark.parametrize("column", ["""name: '"a-b"'""", "name: a-b, quote: true"])
def test_a_quoted_column_stays_one_column_in_an_expression(imported, column):
    test = "{dbt_utils.expression_is_true: {expression: '> 0'}}"
    [rule], _ = imported("dbt", "schema.yml", f"models: [{{name: m, columns: [{{{column}, tests: [{test}]}}]}}]")
    assert (rule["column"], rule["sql"]) == ("a-b", '"a-b" > 0')


HEAD = """
from airflow.providers.common.sql.operators.sql import SQLTableCheckOperator
from airflow.sdk import DAG, TaskGroup, dag, task_group
import datetime
CHECKS = {"positive": {"check_statement": "a > 0"}}
BASE = {"retry_delay": datetime.timedelta(1), "table": "t", "partition_clause": "of_dag"}
GROUP = dict(partition_clause="of_group")
"""


def dag_file(text):
    return HEAD + text.replace("CHECK(", "SQLTableCheckOperator(task_id='c', checks=CHECKS, ")


@pytest.mark.parametrize(
    "text",
    [
        "with DAG('d', default_args=BASE) as d:\n CHECK()",
        "with DAG('d', default_args=BASE) as d:\n CHECK(partition_clause='own')",
        "with DAG('d', default_args=BASE) as d:\n CHECK(partition_clause=None)",
        "with DAG('d', default_args=BASE) as d:\n CHECK(default_args=GROUP)",
        "with DAG('d', default_args={**BASE, **GROUP}) as d:\n CHECK()",
        "with DAG('d', default_args=GROUP | BASE) as d:\n CHECK()",
        "with DAG('d', default_args=BASE) as d, TaskGroup('g', default_args=GROUP):\n with TaskGroup('h'):\n  CHECK()",
        "with DAG('d', default_args=BASE) as d:\n TaskGroup('g', default_args=GROUP)\n CHECK()",
        "DAG('other', default_args=BASE)\nwith DAG('d') as d:\n CHECK(table='t')",
        "d = DAG('d', default_args=BASE)\nd.doc_md = ''\nCHECK(dag=d)",
        "d = DAG('d', default_args=BASE)\nwith d:\n CHECK()",
        "@dag(default_args=BASE)\ndef f():\n CHECK()\nd = f()",
        "@dag(default_args=BASE)\ndef f():\n @task_group(default_args=GROUP)\n def g():\n  CHECK()\n g()\nd = f()",
    ],
)
def test_default_args_reach_the_rules_as_they_reach_airflows_task(imported, text):
    rules, left_out = imported("common-sql", "dag.py", dag_file(text), "--table", "t")
    exec(dag_file(text), made := {})
    assert (rules[0].get("where"), left_out) == (made["d"].tasks[0].partition_clause, {})


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("with DAG('d', default_args=imported):\n CHECK(table='t')", "line 8 may give it partition_clause"),
        ("with DAG('d', default_args={**imported, 'owner': 'a'}):\n CHECK(table='t')", "may give it"),
        ("with DAG('d', **imported):\n CHECK(table='t')", "may give it"),
        ("with DAG('d') as d:\n d.default_args.update(BASE)\n CHECK(table='t')", "may give it"),
        ("def f():\n CHECK(table='t')\nwith DAG('d', default_args=BASE):\n f()", "may give it"),
        ("with DAG('d'):\n g = TaskGroup('g', default_args=GROUP)\n CHECK(table='t', task_group=g)", "may give it"),
        ("class Ours(SQLTableCheckOperator): ...", "made by other code"),
        ("ours = functools.partial(SQLTableCheckOperator, table='t')", "made by other code"),
    ],
)
def test_a_task_whose_arguments_the_file_does_not_show_is_listed(imported, text, reason):
    plain = "\nCHECK(table='t', partition_clause=None)"
    rules, left_out = imported("common-sql", "dag.py", dag_file(text + plain))
    assert ([rule["name"] for rule in rules], [reason in each for each in left_out.values()]) == (["positive"], [True])
