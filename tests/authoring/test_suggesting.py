from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.shop import orders

from dq_ledger import DQError, RuleSet, run_checks, suggest
from dq_ledger.authoring.reviewing import findings
from dq_ledger.base.times import now
from dq_ledger.engine.slices.grouped import in_force


def enforced(ruleset):
    return RuleSet(name="all", rules=map(in_force, ruleset.rules))


@pytest.fixture(scope="module")
def fresh():
    rows = orders(first=now().date() - timedelta(days=20))
    return rows, suggest(rows).ruleset


def test_each_drafted_rule_has_its_grounds_and_waits_for_a_verdict(fresh):
    rows, drafted = fresh
    assert all(rule.id and rule.evidence and rule.confidence == "observed" for rule in drafted.rules)
    assert run_checks(drafted, rows).awaiting_review == len(drafted.rules)
    assert run_checks(enforced(drafted), rows).passed == len(drafted.rules)


@pytest.mark.parametrize(
    ("fault", "rule"),
    [
        ({"id": 2}, "id_unique"),
        ({"id": None}, "id_not_null"),
        ({"email": None}, "email_required_by_channel"),
        ({"email": "nobody"}, "email_format"),
        ({"channel": "fax"}, "channel_accepted_values"),
        ({"ref": "ord 1"}, "ref_matches"),
        ({"amount": -1}, "amount_between"),
        ({"amount": 1025}, "amount_between"),
        ({"paid_at": orders()[0]["paid_at"]}, "placed_at_up_to_paid_at"),
    ],
)
def test_a_fault_in_one_row_trips_its_rule(fresh, fault, rule):
    rows, drafted = fresh
    report = run_checks(enforced(drafted), [rows[0] | fault, *rows[1:]])
    assert [*report.failed_rules, *report.warned_rules] == [rule]


def test_growth_trips_nothing_but_a_thin_stale_load_does(fresh):
    rows, drafted = fresh
    later = [row | {"id": row["id"] + 10**6, "amount": row["amount"] + 10} for row in rows[-10:]]
    assert run_checks(enforced(drafted), later).score == 1
    assert run_checks(enforced(drafted), rows[:3]).warned_rules == ["volume", "day_freshness"]


def test_a_wide_table_gets_thirty_rules_of_several_kinds():
    rows = [row | {f"m{n}": (row["id"] * n) % 83 for n in range(1, 25)} for row in orders(60)]
    found = suggest(rows)
    assert (len(found.added), len(found.left_out) > 20, found.left_out[0] in str(found)) == (30, True, True)
    assert {"id_unique", "email_format", "volume", "channel_accepted_values"} <= set(found.added)


def test_a_cell_never_becomes_a_template():
    rows = [row | {"channel": row["channel"].replace("web", "{{ conn.db }}")} for row in orders()]
    assert [rule.where for rule in suggest(rows).ruleset.rules if rule.where] == []


CELLS = [
    st.integers(-(2**63), 2**63 - 1),
    st.floats(),
    st.sampled_from(["NO", "010", "1.10", "a: b", "it's", "", " ", "é\n", "null", "#"]),
    st.booleans(),
    st.dates(),
]


@settings(max_examples=10)
@given(st.lists(st.tuples(*(st.none() | cells for cells in CELLS)), min_size=1, max_size=6))
def test_rules_suggested_from_any_table_are_written_whole_and_pass_on_it(tmp_path_factory, cells):
    rows = [dict(zip(["id", "x y", "NO", "on", "1"], row, strict=True)) for row in cells * 20]
    path = tmp_path_factory.mktemp("any") / "rules.yaml"
    found = suggest(rows, path)
    assert (run_checks(enforced(RuleSet.from_file(path)), rows).score, found.profile.notes) == (1, ())


def test_nothing_is_learnt_from_no_rows_and_no_other_file_is_overwritten(tmp_path):
    data = tmp_path / "orders.csv"
    data.write_text("id\n1\n")
    with pytest.raises(DQError, match="no rows"):
        suggest(data, tmp_path / "rules.yaml", where="id > 1")
    with pytest.raises(DQError, match="is data, not a rule file"):
        suggest(data, data)
    assert (list(tmp_path.iterdir()), data.read_text()) == ([data], "id\n1\n")


OWN = """\
# Ask Ann first.
name: orders
rules:
- {column: id, check: unique}  # The key.
- column: channel
  check: accepted_values
  values:
  - web  # Since 2019.
  - store
  - fax
- {column: amount, check: between, min: 5, max: 20, confidence: observed}
- {column: ref, check: matches, pattern: X, confidence: observed, review: {verdict: rejected, by: ann}}
- {column: email, check: null_count, condition: {leq_to: 0}}
# The end.
"""


def test_an_existing_file_gains_only_additions_and_proposals(tmp_path, dq):
    path = tmp_path / "orders.yaml"
    path.write_text(OWN)
    found = suggest(orders(), path)
    values = {"values": ["web", "store", "fax", "phone"]}
    assert found.changed == {"channel_accepted_values": values, "amount_between": {"max": 69}}
    assert list(found.missing) == ["email_null_count"]
    assert "email_format" in found.added
    assert {"id_unique", "ref_matches"}.isdisjoint(found.added)
    kept = [line for line in OWN.splitlines() if "amount" not in line]
    assert [line for line in path.read_text().splitlines() if line in kept and line != "name: orders"] == [
        line for line in kept if line != "name: orders"
    ]
    assert run_checks(path, orders()).failed_rules == ["channel_accepted_values", "email_null_count"]

    before = path.read_text()
    assert (suggest(orders(), path).added, path.read_text()) == ((), before)

    assert dq("review", path, "--promote", "channel_accepted_values").status == 0
    assert run_checks(path, orders()).failed_rules == ["email_null_count"]
    assert "# Since 2019." in path.read_text()


def test_a_declined_change_is_not_proposed_again(tmp_path, dq):
    path = tmp_path / "orders.yaml"
    path.write_text(OWN)
    suggest(orders(), path, limit=1)
    assert "channel_accepted_values" in findings(RuleSet.from_file(path))["open"]
    dq("review", path, "--reject", "channel_accepted_values")
    again = suggest(orders(), path, limit=1)
    assert (again.changed, "channel_accepted_values" in again.missing) == ({}, True)
    assert "channel_accepted_values" in run_checks(path, orders()).failed_rules


def test_a_bound_on_a_load_is_judged_by_the_loads_and_only_its_crossed_side_moves(tmp_path):
    path = tmp_path / "orders.yaml"
    for bounds, changed in [
        ("5, leq_to: 20", {}),
        ("1, leq_to: 8", {"row_count": {"condition": {"geq_to": 1, "leq_to": 20}}}),
    ]:
        path.write_text(f"rules:\n- {{check: row_count, condition: {{geq_to: {bounds}}}}}")
        found = suggest(orders(), path, limit=1)
        assert (found.changed, found.missing) == (changed, {})


def test_a_rule_is_not_offered_the_bound_of_one_that_checks_something_else(tmp_path):
    path = tmp_path / "orders.yaml"
    path.write_text("rules: [{column: email, check: format, format: uuid}]")
    found = suggest([{"email": f"p{n}@example.com" if n else "none"} for n in range(30)], path, limit=1)
    assert (found.changed, list(found.missing)) == ({}, ["email_format"])
