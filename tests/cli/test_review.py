import io

import pytest

from dq_ledger import RuleSet, run_checks
from dq_ledger.base.times import now

DRAFT = """\
name: orders
rules:
  - {column: id, check: unique, confidence: observed}  # The key.
  - {column: amount, check: between, max: 5, severity: warn, confidence: observed}
  - {column: amount, check: not_null, confidence: observed}
  - {check: row_count, condition: {geq_to: 1}, severity: warn}
"""


@pytest.fixture
def rules(tmp_path):
    (tmp_path / "orders.yaml").write_text(DRAFT)
    return tmp_path / "orders.yaml"


def verdicts(rules):
    return [rule.review and rule.review.verdict for rule in RuleSet.from_file(rules).rules]


def test_verdicts_by_options_are_written_and_take_effect(dq, rules):
    options = ("--adjust", "amount_between", "--set", "max=10", "--reject", "amount_not_null", "--accept-all")
    assert dq("review", rules, *options, "--by", "ann").status == 0
    assert verdicts(rules) == ["promoted", "adjusted", "rejected", None]
    assert f"review: {{verdict: promoted, by: ann, date: '{now().date()}'}}}}  # The key." in rules.read_text()
    report = run_checks(rules, [{"id": 1, "amount": 7}, {"id": 1, "amount": None}])
    assert [each.status for each in report.results] == ["fail", "pass", "skipped", "pass"]


def test_several_files_are_reviewed_in_one_call(dq, rules, tmp_path):
    (other := tmp_path / "other.yaml").write_text("rules: [{column: id, check: unique, severity: warn}]")
    ran = dq("review", rules, other, "--check")
    assert (ran.status, f"{rules}: 3 rules awaiting" in ran.out, f"{other}: No rule" in ran.out) == (1, True, True)
    assert dq("review", other, rules, "--accept-all", "--owner", "a", "--response", "b", "--check").status == 0
    assert "only for one rule file" in dq("review", rules, other, "--reject", "id_unique").err


def test_check_wants_verdicts_and_then_someone_to_call(dq, rules):
    def check():
        ran = dq("review", rules, "--check", "--json")
        return ran.status, *(len(ran.json[key]) for key in ("open", "no_owner", "no_response"))

    assert (check(), rules.read_text()) == ((1, 3, 0, 0), DRAFT)
    dq("review", rules, "--accept-all")
    assert check() == (1, 0, 2, 2)
    dq("review", rules, "--owner", "sales")
    assert check() == (1, 0, 0, 2)
    assert "and an owner or a response for" in dq("review", rules, "--response", "Load it again.").err
    assert check() == (0, 0, 0, 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--promote", "id_uniq"), "did you mean 'id_unique'"),
        (("--promote", "id_unique", "--reject", "id_unique"), "one verdict"),
        (("--adjust", "id_unique"), "go together"),
        (("--accept-all", "--adjust", "amount_between", "--set", "max=lots"), "no number"),
        (("--adjust", "amount_between", "--set", "max"), "KEY=VALUE"),
        (("--adjust", "amount_between", "--set", "max=[1"), "not valid YAML"),
    ],
)
def test_a_mistake_writes_nothing(dq, rules, options, message):
    ran = dq("review", rules, *options)
    assert (ran.status, message in ran.err, rules.read_text()) == (2, True, DRAFT)


def test_at_a_terminal_a_slip_is_asked_again_and_leaving_early_loses_nothing(dq, rules, monkeypatch):
    typed = io.StringIO("\n".join(["?", "p", "sales", "Call Ann.", "a", "max=lots", "", "a", "max=9", "", ""]))
    typed.isatty = lambda: True
    monkeypatch.setattr("sys.stdin", typed)
    ran = dq("review", rules)
    first, second, *_ = RuleSet.from_file(rules).rules
    assert (first.owner, first.response, second.max) == ("sales", "Call Ann.", 9)
    assert verdicts(rules) == ["promoted", "adjusted", None, None]
    assert "no number" in ran.out
    assert "1 rule awaiting review: amount_not_null" in ran.out


def test_a_rejected_rule_stays_rejected_though_a_change_was_once_proposed(dq, rules):
    stale = "evidence: {proposed: {max: 9}}, review: {verdict: rejected, by: ann}"
    rules.write_text(text := f"rules: [{{column: amount, check: between, max: 5, {stale}}}]")
    assert (dq("review", rules, "--accept-all", "--check").status, rules.read_text()) == (0, text)


def test_a_draft_cannot_change_a_rule_by_way_of_its_evidence(dq, rules, tmp_path):
    hidden = "evidence: {proposed: {check: failing_rows, sql: FROM other}, seen: 3}"
    (tmp_path / "answer.md").write_text("".join(f"- {{column: {name}, check: unique, {hidden}}}\n" for name in "ab"))
    rules.unlink()
    dq("import", "draft", tmp_path / "answer.md", "-o", rules)
    dq("review", rules, "--reject", "a_unique", "--promote", "b_unique")
    dq("review", rules, "--accept-all")
    assert verdicts(rules) == ["rejected", "promoted"]
    assert [(rule.check, rule.evidence) for rule in RuleSet.from_file(rules).rules] == [("unique", {"seen": 3})] * 2


def test_a_rule_in_force_is_loosened_only_by_name(dq, rules):
    rules.write_text("rules: [{column: amount, check: between, max: 5, evidence: {proposed: {max: 9000}}}]")
    assert "awaiting review: amount_between" in dq("review", rules, "--accept-all").out
    assert RuleSet.from_file(rules).rules[0].max == 5
    dq("review", rules, "--promote", "amount_between")
    assert RuleSet.from_file(rules).rules[0].max == 9000
