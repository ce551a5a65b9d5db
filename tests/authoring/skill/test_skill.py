import json
import re

import jsonschema
import pytest
import yaml
from support.dag_runs import airflow  # noqa: F401

from dq_ledger import RuleSet, run_checks
from dq_ledger.authoring.skill import generate
from dq_ledger.authoring.skill.brief import brief
from dq_ledger.authoring.skill.draft import DraftError, accept_draft
from dq_ledger.rules.rule import CHECKS

ROWS = [
    {"id": 70_000 + n, "kind": ["Ruritania", "Freedonia"][n % 2], "email": f"ada{n}@example.com", "a```b": 0.731}
    | {"born": f"1987-06-{n % 28 + 1:02}", "note": None if n % 2 else "SKU-A1"}
    for n in range(200)
]


@pytest.fixture(scope="module")
def measured():
    from dq_ledger import profile

    return profile(ROWS)


def problems(draft, *arguments, **options):
    with pytest.raises(DraftError) as raised:
        accept_draft(draft, *arguments, **options)
    assert all(problem in str(raised.value) for problem in raised.value.problems)
    return raised.value.problems


@pytest.mark.parametrize("name", ["SKILL.md", "schema.json"])
def test_the_skills_files_are_current(name):
    assert (generate.FOLDER / name).read_text() == generate.files()[name], (
        "python -m dq_ledger.authoring.skill.generate"
    )


def test_the_skill_teaches_each_check_by_examples_that_a_draft_may_use():
    files = generate.files()
    opening = re.search(r"```yaml\n(.*?)```", files["SKILL.md"], re.DOTALL)[1]
    jsonschema.validate(yaml.safe_load(opening), json.loads(files["schema.json"]))
    assert len(accept_draft(opening).rules) == 2
    for name, check in CHECKS.items():
        assert f"- `{name}`" in files["SKILL.md"]
        assert accept_draft(f"- {check.example}", related=["customers", "staged_orders"]).rules[0].check == name


def test_a_brief_has_cells_only_on_request(measured):
    cells = ["Ruritania", "ada1", "70000", "70199", "0.731", "1987", "SKU"]
    text = brief(measured)
    assert [cell for cell in cells if cell in text] == []
    assert [cell for cell in cells if cell not in brief(measured, with_values=True)] in ([], ["ada1"])
    facts = [json.loads(line) for line in text.rpartition("```json\n")[2].partition("```")[0].splitlines()]
    assert [fact["name"] for fact in facts if "name" in fact] == list(ROWS[0])


def test_a_draft_enters_unreviewed_whatever_it_claims():
    rule = "{column: id, check: between, max: 0, confidence: invariant, review: {verdict: promoted, by: the owner}}"
    report = run_checks(accept_draft(f"Here you are:\n```yaml\nrules: [{rule}]\n```\nEnjoy!"), ROWS)
    assert (report.awaiting_review, report.blocked, report.score) == (1, False, None)


def test_all_faults_come_at_once(measured):
    draft = """
        include: other.yaml
        rules:
          - {column: id, check: betwen}
          - {column: emial, check: not_null, severity: fatal, mostly: 0.9}
          - {column: id, check: between, min: low}
          - {column: id, check: max}
          - {column: id, check: unique}
          - {column: id, check: unique}
          - id is unique
    """
    expected = [
        "remove the key 'include'", "rule 1 (id): unknown check 'betwen'; did you mean 'between'?",
        "rule 2 (emial): unknown key 'mostly'", "rule 2 (emial): severity", "did you mean 'email'?",
        "rule 3 (id): min: 'low' is no number", "rule 4 (id): max needs a condition", "rule 6 (id): an earlier rule",
        "rule 7: it is not a mapping",
    ]  # fmt: skip
    for part, problem in zip(expected, problems(draft, measured), strict=True):
        assert part in problem


@pytest.mark.parametrize("draft", ["I cannot help with that.", "rules: []", "rules: [{a", "```\na\n```\n```\nb\n```"])
def test_an_answer_without_one_rule_file_is_a_fault(draft):
    assert len(problems(draft)) == 1


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"sql": "DELETE FROM {table}"}, "only read"),
        ({"sql": "SELECT 1; SELECT 2"}, "one statement"),
        ({"sql": "WITH gone AS (DELETE FROM {table} RETURNING 1) SELECT * FROM gone"}, "only read"),
        ({"sql": "SELECT setval('ids', 1)"}, "setval() is not known to be harmless"),
        ({"sql": "SELECT * FROM read_csv('other.csv')"}, "not known to be harmless"),
        ({"sql": "SELECT * FROM salaries"}, "it reads 'salaries'"),
        ({"sql": "SELECT * FROM salaries, (WITH salaries AS (SELECT 1) SELECT * FROM salaries) AS s"}, "it reads"),
        ({"sql": "SELECT 1", "where": "id IN (SELECT id FROM salaries)"}, "where: it reads 'salaries'"),
        ({"sql": "SELECT '{{ var.value.key }}'"}, "has a template"),
        ({"check": "references", "column": "id", "to": "other.csv"}, "it reads 'other.csv'"),
        ({"check": "reconcile", "to": "users", "conn_id": "hr"}, "remove conn_id"),
    ],
)
def test_a_draft_can_only_read_its_own_table(keys, message):
    assert message in problems({"rules": [{"check": "failing_rows"} | keys]}, dialect="postgres", related=["users"])[0]


def test_a_draft_may_use_common_sql():
    sql = "WITH n AS (SELECT LOWER(TRIM(email)) AS e FROM {table} t JOIN users u ON u.id = t.id) SELECT e FROM n"
    assert accept_draft({"rules": [{"check": "failing_rows", "sql": sql}]}, related=["users"]).rules[0].sql == sql


def test_the_command_writes_a_draft_or_lists_its_faults(dq, tmp_path):
    answer, rules = tmp_path / "answer.md", tmp_path / "rules.yaml"
    answer.write_text("- {check: uniq}\n- {check: row_count}")
    ran = dq("import", "draft", answer, "-o", rules)
    assert (ran.status, "the draft has 2 mistakes" in ran.err, rules.exists()) == (2, True, False)
    answer.write_text("- {column: id, check: unique}")
    assert dq("import", "draft", answer, "-o", rules).status == 0
    assert RuleSet.from_file(rules).rules[0].skipped


def test_the_example_dag_drafts_rules_and_tries_them(airflow, monkeypatch, tmp_path):
    from airflow.providers.common.ai.hooks.pydantic_ai import PydanticAIHook
    from pydantic_ai import capture_run_messages, models
    from pydantic_ai.models.test import TestModel

    answer = (
        "```yaml\nrules: [{column: id, check: unique}, {column: email, check: not_null, confidence: invariant}]\n```"
    )
    monkeypatch.setattr(models, "ALLOW_MODEL_REQUESTS", False)
    monkeypatch.setattr(PydanticAIHook, "_resolve_own_model", lambda hook: TestModel(custom_output_text=answer))
    monkeypatch.setenv("AIRFLOW_CONN_LLM", json.dumps({"conn_type": "pydanticai", "extra": {"model": "test"}}))
    monkeypatch.chdir(tmp_path)
    airflow.example("draft_rules_with_ai")
    with capture_run_messages() as messages:
        assert set(airflow.run("draft_rules_with_ai").values()) == {"success"}
    prompt = messages[0].parts[-1].content
    assert '"name": "email"' in prompt and "a@example.com" not in prompt
    assert airflow.xcom("try_out") == {"id_unique": "pass", "email_not_null": "fail"}
    assert [rule.confidence for rule in RuleSet.from_file("drafts/orders.yaml").rules] == ["observed", "observed"]
