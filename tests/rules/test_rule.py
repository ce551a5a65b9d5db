import copy
import json
import pickle
from datetime import date, datetime, timedelta
from decimal import Decimal
from fractions import Fraction

import pytest

from dq_ledger.errors import RuleError
from dq_ledger.rules.rule import Condition, DQRule
from dq_ledger.rules.ruleset import MAX_RULES, RuleSet

ID = {"column": "id", "check": "not_null"}


@pytest.mark.parametrize(
    ("keys", "good", "bad"),
    [
        ({"equal_to": 0}, [0, 0.0, False, Decimal("0.00")], [1, None, float("nan"), Decimal("NaN")]),
        ({"leq_to": 0.3}, [0.3, Decimal("0.30"), Fraction(3, 10), float("-inf")], [0.1 + 0.2, float("inf")]),
        ({"greater_than": 2**53}, [2**53 + 1], [2**53]),
        ({"equal_to": -100, "tolerance": 0.1}, [-110, -90], [-111, Decimal("-89.99")]),
        ({"geq_to": 10, "less_than": 20, "tolerance": 0.5}, [5, 29], [4, 30]),
        ({"geq_to": "2024-01-02"}, [date(2024, 1, 2), "2024-01-02T00:00:00Z"], [datetime(2024, 1, 1, 23, 59)]),
        ({"leq_to": "2024-01-02T00:00:00+02:00"}, [datetime(2024, 1, 1, 22)], [date(2024, 1, 2)]),
    ],
)
def test_a_condition_compares_exactly(keys, good, bad):
    assert [value for value in good + bad if Condition(**keys).holds(value)] == good


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"check": "betwen"}, "unknown check 'betwen'; did you mean 'between'?"),
        ({"chek": "unique"}, "unknown key 'chek'; did you mean 'check'?"),
        ({"colum": "id", "check": "not_null"}, "unknown key 'colum'; did you mean 'column'?"),
        ({"check": "not_null"}, "add the key 'column'"),
        (ID | {"severity": "warning"}, "did you mean 'warn'?"),
        (ID | {"weight": 0}, "greater than 0"),
        (ID | {"weight": 1e-7}, "at most 6 decimals"),
        (ID | {"weight": 1e7}, "less than or equal to 1000000"),
        (ID | {"where": "a", "partition_clause": "b"}, "keep one"),
        (ID | {"warn_condition": {"leq_to": 5}}, "add a looser condition"),
        (ID | {"measure": "ratio", "condition": {"leq_to": 5}}, "write 5% as 0.05"),
        (ID | {"condition": {"equal_to": 1, "leq_to": 2}}, "equal_to stands alone"),
        (ID | {"condition": {"geq_to": 2, "less_than": 2}}, "are the bounds swapped?"),
        (ID | {"condition": {"leq": 2}}, "condition: unknown key 'leq'; did you mean 'leq_to'?"),
        (ID | {"condition": {"leq_to": float("nan")}}, "is no number"),
        (ID | {"condition": {"leq_to": "2024-01-01"}}, "cannot be a date"),
        ({"check": "row_count"}, "needs a condition"),
        ({"check": "row_count", "column": "id"}, "takes no 'column'"),
        ({"check": "unique"}, "either column or columns"),
        (ID | {"check": "between"}, "give a bound"),
        (ID | {"check": "between", "min": 1, "max": "2024-01-01"}, "mix a number and a date"),
        (ID | {"check": "between", "min": "1e999999999"}, "is no number"),
        (ID | {"check": "matches", "pattern": "(a"}, "no regular expression"),
        (ID | {"check": "matches", "pattern": "\bword"}, "backspace"),
        (ID | {"check": "accepted_values", "values": "a, b"}, "should be a list"),
        (ID | {"check": "freshness", "max_age": 2}, "write a number and a unit"),
        (ID | {"check": "freshness", "max_age": "2h", "timezone": "Berlin"}, "unknown time zone"),
        (ID | {"check": "quantile", "q": 95, "condition": {"leq_to": 1}}, "as 0.95"),
        ({"check": "reconcile", "to": "t", "aggregate": "sum"}, "sum needs a column"),
    ],
)
def test_a_mistake_says_what_to_do(keys, message):
    with pytest.raises(RuleError, match=r"^rule '") as error:
        DQRule(**keys)
    assert message in str(error.value)


def test_names_and_identity_have_defaults():
    rules = [ID, {"columns": ["a", "b"], "check": "unique", "id": "key"}, {"check": "schema", "columns": ["a"]}]
    seen = [(rule.name, rule.uid, rule.column, rule.dimension) for rule in RuleSet(name="x", rules=rules).rules]
    assert seen == [
        ("id_not_null", "id_not_null", "id", "completeness"),
        ("a_b_unique", "key", None, "uniqueness"),
        ("schema", "schema", None, "consistency"),
    ]


def test_a_definition_is_exact_json_without_evidence():
    bounds = {"min": Decimal("0.1234567890123456789"), "max": 2**64}
    rule = DQRule(column="x", check="between", condition=Condition(leq_to=0.5), evidence={"top": "secret"}, **bounds)
    definition = json.loads(json.dumps(rule.definition()))
    assert (definition["min"], definition["max"]) == ("0.1234567890123456789", "18446744073709551616")
    assert "secret" not in str(definition)
    assert DQRule(**definition, evidence={"top": "secret"}) == rule
    assert DQRule(column="x", check="freshness", max_age=timedelta(minutes=90)).definition()["max_age"] == "90m"


@pytest.mark.parametrize(
    ("keys", "skipped"),
    [
        ({"confidence": "invariant"}, False),
        ({"confidence": "observed"}, True),
        ({"confidence": "observed", "review": {"verdict": "adjusted", "by": "ann", "date": "2024-01-31"}}, False),
        ({"confidence": "invariant", "review": {"verdict": "rejected"}}, True),
    ],
)
def test_unreviewed_and_rejected_rules_are_skipped(keys, skipped):
    assert bool(DQRule(**ID, **keys).skipped) == skipped


def test_rules_survive_copying_and_pickling():
    ruleset = RuleSet(name="x", rules=[DQRule(**ID, condition={"leq_to": 1})], owner="ann")
    assert ruleset.rules[0].bound.holds(1)
    assert copy.deepcopy(ruleset).rules == pickle.loads(pickle.dumps(ruleset)).rules == ruleset.rules


def test_rendering_changes_only_sql():
    rules = [
        ID | {"partition_clause": "d = '{{ ds }}'", "description": "{{ ds }}"},
        {"check": "expression", "sql": "{{ ds }}"},
    ]
    ruleset = RuleSet(name="x", rules=rules)
    before = ruleset.fingerprint
    rendered = ruleset.rendered(lambda text: text.replace("{{ ds }}", "today"))
    first, second = rendered.rules
    assert (first.where, first.description, first.uid, second.sql) == (
        "d = 'today'",
        "{{ ds }}",
        "id_not_null",
        "today",
    )
    assert rendered.fingerprint != before == ruleset.fingerprint


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ([], "there are no rules"),
        ([ID, ID], "two rules are named 'id_not_null'"),
        ([ID, ID | {"name": "other", "id": "id_not_null"}], "another rule has the identity"),
        ([ID, ID | {"name": "other", "previous_name": "id_not_null"}], "another rule has the history"),
        (["not_null"], "rule 1 is no mapping"),
        ((ID | {"name": n} for n in range(MAX_RULES + 1)), "may have 10,000 rules"),
    ],
)
def test_a_wrong_list_of_rules_is_refused(rules, message):
    with pytest.raises(RuleError, match=message):
        RuleSet(name="x", rules=rules)
