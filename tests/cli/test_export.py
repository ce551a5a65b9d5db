import json

import pytest
import yaml

from dq_ledger import RuleSet, run_checks

RULES = """
name: orders
rules:
  - {id: R1, column: id, check: unique, confidence: invariant, evidence: "all\\ndistinct"}
  - {column: id, check: not_null, confidence: observed, review: {verdict: promoted, by: ada}}
  - {column: id, check: between, min: 0, where: "id <> -5"}
  - {name: "open\\nDROP TABLE orders;", column: id, check: length, max: 3, confidence: observed}
  - {name: rejected, column: id, check: length, max: 1, review: {verdict: rejected, by: bob}}
  - {name: trial, column: id, check: not_blank, enforce: false}
  - {name: today, column: id, check: not_null, where: "day = '{{ ds }}'"}
  - {name: grouped, column: id, check: unique, group_by: day}
  - {name: writes, check: failing_rows, sql: "DELETE FROM {table}"}
  - {name: escapes, check: expression, sql: "1 = 1); DROP TABLE orders; --"}
  - {column: id, check: outliers}
"""


@pytest.fixture
def rules(tmp_path):
    (tmp_path / "orders.yaml").write_text(RULES)
    return tmp_path / "orders.yaml"


@pytest.mark.parametrize(
    ("kind", "exported"),
    [("gx", ["id_unique", "id_not_null"]), ("dbt", ["id_unique", "id_not_null"]), ("sql", ["id_unique", "id_between"])],
)
def test_each_rule_is_exported_or_listed_with_its_verdict(dq, rules, kind, exported):
    told = dq("export", kind, rules, "--json").json
    assert told["exported"] == exported
    others = [rule.name for rule in RuleSet.from_file(rules).rules if rule.name not in exported]
    assert [each["name"] for each in told["left_out"] if "carried" in each] == others
    ran = dq("export", kind, rules)
    assert ran.out == told["text"] and all(name in ran.err for name in others)
    assert all(word in ran.out for word in ("R1", "distinct", "ada", "bob"))
    assert not any(line.startswith("DROP") for line in ran.out.splitlines())
    assert kind == "sql" or (json.loads if kind == "gx" else yaml.safe_load)(ran.out)


def test_dbt_tests_come_back_as_the_same_rules(dq, rules, tmp_path):
    assert dq("export", "dbt", rules, "-o", tmp_path / "schema.yml", "--macros", tmp_path / "macros").status == 0
    assert (tmp_path / "macros" / "dq_query.sql").exists()
    back = RuleSet.from_dict(dq("import", "dbt", tmp_path / "schema.yml", "--json").json["ruleset"])
    assert RuleSet.from_file(rules).rules[0] in back.rules
    assert run_checks(back, [{"id": -5}]).score == 1
    assert run_checks(back, [{"id": -1}]).failed_rules == ["id_between"]


def test_a_file_is_replaced_only_on_request(dq, rules):
    ran = dq("export", "sql", rules, "-o", rules)
    assert (ran.status, "--replace" in ran.err, rules.read_text()) == (2, True, RULES)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["sql", "--table", "a; DROP TABLE b"], "is not a table name"),
        (["dbt", "--model", "a') }}"], "is not a valid name for a dbt model"),
        (["dbt", "--dialect", "oracle"], "the dialects are"),
        (["sql", "--dialect", "mysql"], "constraints are for Postgres"),
        (["gx", "--macros", "macros"], "--macros is only for dbt"),
    ],
)
def test_a_wrong_option_gets_a_message(dq, rules, options, message):
    ran = dq("export", options[0], rules, *options[1:])
    assert (ran.status, ran.out, message in ran.err) == (2, "", True)


def test_a_file_that_is_referred_to_is_a_model_of_its_name_in_any_case(dq, rules):
    rules.write_text("rules: [{column: id, check: references, to: data/customers.CSV}]")
    assert "ref('customers')" in dq("export", "dbt", rules).out
