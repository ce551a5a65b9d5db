import json

import pytest
import yaml

from dq_ledger import RuleError, RuleSet
from dq_ledger.authoring.editing import edit
from dq_ledger.authoring.rule_file import write_ruleset
from dq_ledger.rules.rule import CHECKS

BEFORE = """\
rules:   # Größe first.
    -   {column: a, check: between, min: 01, max: 1.10}   # Odd spacing.

    # About b.
    -   column: b
        check: expression
        severity: warn
        sql: |
            b > 0  # Not a comment.

    -   weight: 2
        column: c
        check: not_null  # Last.
name: x"""
AFTER = """\
rules:   # Größe first.
    -   {column: a, check: between, max: 1.10, owner: 'NO'}   # Odd spacing.

    # About b.
    -   column: b
        check: expression
        sql: |
            b > 0  # Not a comment.
        review: {verdict: promoted}

    -   column: c
        check: not_null  # Last.
        severity: warn

    - {column: d, check: unique}
name: x"""


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_only_the_changed_keys_are_touched(tmp_path, newline):
    path = tmp_path / "rules.yaml"
    path.write_text(BEFORE, "utf-8-sig", newline=newline)
    changes = {
        "a_between": {"min": None, "owner": "NO"},
        "b_expression": {"severity": None, "review": {"verdict": "promoted"}},
        "c_not_null": {"weight": None, "severity": "warn"},
    }
    edit(path, changes, [{"column": "d", "check": "unique"}])
    assert path.read_bytes() == AFTER.replace("\n", newline).encode("utf-8-sig")


def test_json_stays_json_and_a_rule_is_changed_where_it_is_written(tmp_path):
    main, shared = tmp_path / "main.yaml", tmp_path / "shared.json"
    main.write_text("include: shared.json\n")
    shared.write_text(json.dumps({"rules": [{"column": "a", "check": "unique"}]}, indent=2))
    edited = edit(main, {"a_unique": {"severity": "warn"}}, [{"column": "b", "check": "unique"}])
    assert json.loads(shared.read_text()) == {"rules": [{"column": "a", "check": "unique", "severity": "warn"}]}
    assert [rule.name for rule in edited.rules] == ["a_unique", "b_unique"]


@pytest.mark.parametrize(("keys", "message"), [({"severity": "warn"}, "a YAML anchor"), ({"maks": 1}, "unknown key")])
def test_a_change_that_is_wrong_or_would_reach_other_rules_writes_nothing(tmp_path, keys, message):
    path, text = tmp_path / "r.yaml", "rules:\n- &first {column: a, check: unique}\n- {<<: *first, column: b}\n"
    path.write_text(text)
    with pytest.raises(RuleError, match=message):
        edit(path, {"a_unique": keys})
    assert (path.read_text(), list(tmp_path.iterdir())) == (text, [path])


def test_a_written_ruleset_reads_back_the_same(tmp_path):
    values = ["NO", "010", "a\nb", "1.10", "x: y", "it's", "#", 1e-7, None, True]
    rules = [yaml.safe_load(check.example) | {"name": name} for name, check in CHECKS.items()]
    rules.append({"column": "a b", "check": "accepted_values", "values": values, "where": "\"a\" = 'x'", "evidence": 1})
    ruleset = RuleSet(name="all", rules=rules)
    assert write_ruleset(tmp_path / "r.yaml", ruleset, "one\nrules: []\x85two") == ruleset
    with pytest.raises(RuleError, match="exists"):
        write_ruleset(tmp_path / "r.yaml", ruleset)
