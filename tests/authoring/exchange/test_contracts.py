"""Data contracts, in the Open Data Contract Standard and in Soda's form, give the verdicts of their own tools."""

import re
import sys
from contextlib import closing

import duckdb
import psycopg
import pytest
import yaml
from sqlalchemy import make_url
from support.peers import run_peer, setting

from dq_ledger import RuleSet, run_checks
from dq_ledger.authoring.exchange.from_odcs import import_odcs
from dq_ledger.authoring.exchange.from_soda import import_soda
from dq_ledger.authoring.exchange.to_odcs import export_odcs

GOOD = "(1, 1, 'open', 'AB-1', 10, now()), (2, 1, 'paid', 'CD-2', 20, now()), (3, 2, NULL, 'EF-3', 30, now())"
OLD = "now() - INTERVAL '3' DAY"
BAD = f"(1, 9, 'n/a', 'ab', -5, {OLD}), (1, 9, 'void', NULL, 500, {OLD}), (NULL, NULL, NULL, 'AB-12345', 0, {OLD})"
BAD += f", (NULL, NULL, NULL, NULL, 0, {OLD})"


def tables(rows):
    return f"""
        CREATE TABLE customers (id INT); INSERT INTO customers VALUES (1), (2);
        CREATE TABLE orders (id INT, customer INT, status TEXT, code TEXT, amount INT, loaded TIMESTAMPTZ);
        INSERT INTO orders VALUES {rows};
    """


@pytest.fixture
def results(tmp_path):
    """The results of rules on the good orders, and on the bad."""
    for name, rows in (("good", GOOD), ("bad", BAD)):
        with closing(duckdb.connect(tmp_path / f"{name}.duckdb")) as database:
            database.execute(tables(rows))
    return lambda rules: [
        run_checks(rules, f"duckdb:///{tmp_path}/{n}.duckdb", table="orders").results for n in ("good", "bad")
    ]


ODCS = """
apiVersion: v3.1.0
kind: DataContract
id: shop
version: 1.0.0
schema:
  - name: Order
    physicalName: orders
    quality:
      - {metric: rowCount, mustBeBetween: [1, 3]}
      - {metric: duplicateValues, arguments: {properties: [id, buyer]}, mustBe: 0}
      - {type: text, description: Finance has signed.}
      - {type: custom, engine: soda, implementation: anything}
    properties:
      - {name: id, logicalType: integer, primaryKey: true}
      - {name: buyer, physicalName: customer, requird: true, relationships: [{to: Customer.id}]}
      - name: status
        enum: [{value: open}, {value: paid}]
        quality:
          - {id: filled, metric: missingValues, arguments: {missingValues: [n/a]}, mustBeLessThan: 50, unit: percent}
          - {metric: nullValues, mustBeLessOrEqualTo: 1, severity: warning}
          - {metric: nullValues, mustNotBe: 3}
      - {name: code, logicalType: string, required: true, logicalTypeOptions: {maxLength: 4, pattern: '^[A-Z]'}}
      - name: amount
        logicalTypeOptions: {exclusiveMinimum: 0, multipleOf: 5}
        quality: [{name: top, type: sql, query: 'SELECT MAX({property}) FROM ${object}', mustBeLessThan: 100}]
      - {name: loaded, logicalType: timestamp}
  - {name: Customer, physicalName: customers, properties: [{name: id, unique: true}]}
slaProperties:
  - {property: latency, value: 2, unit: d, element: Order.loaded}
  - {property: retention, value: 3, unit: y}
"""


def test_a_contract_becomes_a_project_whose_rules_tell_good_from_bad(dq, tmp_path, results):
    (tmp_path / "shop.yaml").write_text(ODCS)
    told = dq("import", "odcs", tmp_path / "shop.yaml", "-o", tmp_path / "out", "--json").json
    assert yaml.safe_load((tmp_path / "out/dq.yaml").read_text())["assets"] == {
        "Order": {"table": "orders", "rules": "rules/order.yaml"},
        "Customer": {"table": "customers", "rules": "rules/customer.yaml"},
    }
    assert [each["name"] for each in told["left_out"]] == [
        "schema[0].properties[1].requird", "slaProperties(retention)", "text()", "custom()", "nullValues(status)",
        "multipleOf(amount)",
    ]  # fmt: skip
    good, bad = results(tmp_path / "out/rules/order.yaml")
    assert (len(good), {each.status for each in good}) == (15, {"pass"})
    assert {each.rule: each.status for each in bad if each.status != "fail"} == {
        "schema": "pass", "status_not_null": "warn",
    }  # fmt: skip


@pytest.mark.parametrize(
    ("kind", "text", "message"),
    [
        ("odcs", ODCS, "has 2 tables; give -o FOLDER"),
        ("odcs", "models: {}", "has no 'schema'"),
        ("odcs", "schema: [{name: t, properties: 3}]", "schema.0.properties: Input should be a valid list"),
        ("odcs", "schema: [{properties: []}]", "is not laid out"),
        ("soda", "checks for orders: [row_count > 0]", "SodaCL's check files are not read"),
        ("soda", "dataset: a/b\ncolumns: [3]", "is not laid out"),
    ],
)
def test_a_contract_that_will_not_do_gets_a_message(dq, tmp_path, kind, text, message):
    (tmp_path / "contract.yaml").write_text(text)
    ran = dq("import", kind, tmp_path / "contract.yaml")
    assert (ran.status, message in ran.err) == (2, True), ran.err


def test_without_the_standards_package_the_extra_is_named(dq, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "open_data_contract_standard.model", None)
    (tmp_path / "shop.yaml").write_text(ODCS)
    assert "airflow-dq-ledger[odcs]" in dq("import", "odcs", tmp_path / "shop.yaml").err


RULES = RuleSet(
    name="orders",
    rules=[
        {"id": "R1", "column": "id", "check": "not_null", "owner": "sales"},
        {"column": "id", "check": "unique"},
        {"column": "status", "check": "accepted_values", "values": ["open", "paid"]},
        {"column": "status", "check": "null_ratio", "condition": {"leq_to": 0.4}, "severity": "warn"},
        {"column": "code", "check": "matches", "pattern": "^[A-Z]"},
        {"column": "amount", "check": "between", "above": 0, "where": "status <> 'void'"},
        {"column": "amount", "check": "mean", "condition": {"leq_to": 25}},
        {"check": "row_count", "condition": {"equal_to": 3}},
        {"column": "customer", "check": "references", "to": "customers", "to_column": "id"},
        {"column": "loaded", "check": "freshness", "max_age": "1d"},
    ],
)


def test_an_exported_contract_reads_back_with_the_same_verdicts(dq, tmp_path, results):
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump(RULES.to_dict()))
    told = dq("export", "odcs", tmp_path / "rules.yaml", "-o", tmp_path / "contract.yaml", "--json").json
    assert [each["name"] for each in told["differences"]] == ["customer_references", "loaded_freshness"]
    back = import_odcs(tmp_path / "contract.yaml")
    assert (told["left_out"], back.whole().left_out) == ([], [])
    for ours, again in zip(results(RULES), results(back.assets["orders"].found.ruleset()), strict=True):
        assert {r.definition.uid: (r.status, r.definition.owner) for r in again} == {
            r.definition.uid: (r.status, r.definition.owner) for r in ours
        } | {"schema": ("pass", None), "dq_has_rows": ("pass", None)}


@pytest.mark.service
def test_an_exported_contract_passes_datacontract_lint(tmp_path):
    text = export_odcs(RULES, "shop.orders").text
    (tmp_path / "good.yaml").write_text(text)
    (tmp_path / "bad.yaml").write_text(text.replace("nullValues", "nulls"))
    program = """
from datacontract.cli import app
from typer.testing import CliRunner
print([CliRunner().invoke(app, ["lint", name]).exit_code for name in ("good.yaml", "bad.yaml")])
"""
    assert run_peer("datacontract", program, tmp_path) == [0, 1]


# Each check is named for what Soda makes of it on the bad orders. All pass on the good ones.
SODA = """
dataset: shop/postgres/dq_soda/orders
filter: amount < 1000
checks:
  - schema: {name: pass 1}
  - row_count: {name: pass 2}
  - row_count: {name: warn 3, qualifier: b, threshold: {level: warn, must_be_between: {greater_than: 0, less_than: 4}}}
  - freshness: {name: fail 4, column: loaded, threshold: {unit: day, must_be_less_than: 2}}
  - duplicate: {name: fail 5, columns: [id, customer], threshold: {must_be_less_than: 2}}
  - failed_rows: {name: fail 6, expression: amount < 0}
  - failed_rows: {name: fail 7, qualifier: b, query: SELECT * FROM dq_soda.orders WHERE amount > 100}
  - metric: {name: fail 8, expression: SUM(amount), threshold: {must_be: 60}}
columns:
  - name: id
    checks:
      - missing: {name: fail 9}
      - duplicate: {name: fail 10, threshold: {metric: percent, must_be_less_than: 40}}
  - name: customer
    checks:
      - invalid: {name: fail 11, valid_reference_data: {dataset: shop/postgres/dq_soda/customers, column: id}}
  - name: status
    missing_values: [n/a]
    valid_values: [open, paid]
    checks:
      - missing: {name: fail 12, threshold: {metric: percent, must_be_less_than_or_equal: 50}}
      - invalid: {name: pass 13, threshold: {must_be_less_than: 2}}
      - invalid: {name: fail 14, qualifier: b, invalid_values: [void]}
  - name: code
    checks:
      - invalid: {name: fail 15, valid_format: {name: code, regex: '^[A-Z]'}, valid_max_length: 4}
      - missing: {name: warn 16, threshold: {must_be_less_than: 3, additional: {level: warn, must_be: 0}}}
      - aggregate: {name: fail 17, function: max_length, threshold: {must_be: 4}}
  - name: amount
    checks:
      - invalid: {name: pass 18, valid_min: 0, filter: id IS NULL}
      - aggregate: {name: fail 19, function: avg, threshold: {must_be_less_than: 100}}
  - name: loaded
"""
VERDICTS = dict(re.findall(r"name: ((pass|warn|fail) \d+)", SODA))


def test_a_soda_contract_gives_sodas_verdicts(dq, tmp_path, results):
    (tmp_path / "soda.yaml").write_text(SODA.replace("postgres/dq_soda/", "").replace("dq_soda.", ""))
    told = dq("import", "soda", tmp_path / "soda.yaml", "-o", tmp_path / "rules.yaml", "--json").json
    assert (told["left_out"], told["differences"][0]["reason"]) == ([], "it does not check their order")
    good, bad = results(tmp_path / "rules.yaml")
    assert {each.status for each in good} == {"pass"}
    assert {(each.definition.description, each.status) for each in bad} == set(VERDICTS.items())


@pytest.mark.parametrize(
    ("check", "reason"),
    [
        ("{missing: {filter: \"day = '${var.DAY}'\"}}", "variable"),
        ("{missing: {threshold: {must_not_be: 0}}}", "must_not_be"),
        ("{missing: {scope: eu}}", "its scope"),
        ("{invalid: {valid_min: 1, valid_length: 2, threshold: {must_be_less_than: 5}}}", "any of several"),
        ("{invalid: {}}", "does not say"),
        ("{group_by: {}}", "no check"),
    ],
)
def test_a_soda_check_without_a_translation_is_listed(tmp_path, check, reason):
    (tmp_path / "soda.yaml").write_text(f"dataset: a/b\ncolumns: [{{name: id, checks: [{check}]}}]")
    found = import_soda(tmp_path / "soda.yaml")
    assert (found.rules, [reason in each["reason"] for each in found.left_out]) == ([], [True])


@pytest.mark.service
def test_those_are_the_verdicts_of_soda_itself(tmp_path):
    url = make_url(setting("DQ_TEST_POSTGRES_URL"))
    place = {"host": url.host, "port": url.port, "user": url.username, "password": url.password or "none"}
    source = {"type": "postgres", "name": "shop", "connection": place | {"database": url.database}}
    (tmp_path / "source.yaml").write_text(yaml.safe_dump(source))
    (tmp_path / "soda.yaml").write_text(SODA.replace("shop/postgres/", f"shop/{url.database}/"))
    program = """
import json
from soda_core.contracts import verify_contract_locally
found = verify_contract_locally(data_source_file_path="source.yaml", contract_file_path="soda.yaml")
checks = found.contract_verification_results[0].check_results
print(json.dumps({each.check.name: each.outcome.name.lower()[:4] for each in checks} or found.get_errors_str()))
"""
    with psycopg.connect(**place, dbname=url.database, autocommit=True, options="-c search_path=dq_soda") as database:
        database.execute(f"DROP SCHEMA IF EXISTS dq_soda CASCADE; CREATE SCHEMA dq_soda; {tables(BAD)}")
        try:
            assert run_peer("soda", program, tmp_path) == VERDICTS
        finally:
            database.execute("DROP SCHEMA dq_soda CASCADE")
