import json

import fsspec
from support.dag_runs import EXAMPLES, airflow  # noqa: F401

from dq_ledger import RuleSet
from dq_ledger.authoring.revising import proposal
from dq_ledger.ledger.profiles import newest_profile

MORE = """
WITH RECURSIVE n(i) AS (SELECT 10 UNION ALL SELECT i + 1 FROM n WHERE i < 69)
INSERT INTO orders
SELECT i, '2024-05-0' || (1 + i % 3), IIF(i % 2, 'paid', 'refunded'), i, 'x' || i || '@example.com' FROM n
"""


def test_the_quarterly_reprofile_records_profiles_and_drafts_changes_beside_the_live_rules(
    airflow, monkeypatch, tmp_path
):
    monkeypatch.setenv("AIRFLOW_VAR_RULE_DRAFTS", str(tmp_path / "drafts"))
    airflow.example("quarterly_reprofile")
    airflow.execute(MORE)
    for quarter in ("2024-04-01", "2024-07-01"):
        assert airflow.run("quarterly_reprofile", quarter) == {"profile": "success", "learn": "success"}
    event, profiled, learnt = newest_profile(airflow.ledger, "orders"), airflow.xcom("profile"), airflow.xcom("learn")
    assert (event.position, event.dag_id, event.profile.rows) == (2, "quarterly_reprofile", 60)
    assert {"column": None, "measure": "rows", "before": "6", "after": "60"} in profiled["moved"]
    drafted = {rule.name: rule for rule in RuleSet.from_file(learnt["draft_path"]).rules}
    assert proposal(drafted["status_accepted_values"]) == {"values": ["open", "paid", "refunded"]}
    assert "email_format" in learnt["added"]
    assert "refunded" not in json.dumps([profiled, learnt]) + event.model_dump_json()
    assert (airflow.folder / "orders.yaml").read_text() == (EXAMPLES / "orders.yaml").read_text()
    assert airflow.events("orders") == []


def test_rules_are_drafted_into_object_storage_and_a_second_run_keeps_the_verdicts(airflow):
    airflow.define("""
        with DAG("learning"):
            DQLearnOperator(task_id="learn", conn_id="warehouse", table="orders", draft_path="memory://drafts/o.yaml")
    """)
    store = fsspec.filesystem("memory")
    assert airflow.run("learning") == {"learn": "success"}
    reviewed = store.cat("/drafts/o.yaml").replace(
        b"  - id: volume\n", b"  - id: volume\n    review: {verdict: rejected}\n"
    )
    store.pipe("/drafts/o.yaml", reviewed)
    assert airflow.run("learning", "2024-01-06") == {"learn": "success"}
    assert (store.cat("/drafts/o.yaml"), b"rejected" in reviewed, airflow.xcom("learn")["added"]) == (
        reviewed,
        True,
        [],
    )
