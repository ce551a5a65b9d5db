import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from support.batches import spoiled
from support.dag_runs import airflow  # noqa: F401

from dq_ledger import DQError, DQScreenOperator, evaluate_gate


def test_the_example_goes_through_pass_warn_and_block(airflow, tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW_VAR_LANDING", str(tmp_path))
    monkeypatch.setenv("AIRFLOW_VAR_DEAD_LETTER", str(tmp_path / "dead"))
    rows = [{"id": n, "amount": n % 7 + 0.5, "email": f"secret{n}@{{{{ ds }}}}.com"} for n in range(100)]
    batches = [rows, spoiled(rows, "email", None, 12), spoiled(rows, "amount", "secret", 10)]
    airflow.example("screen_before_load")
    seen = []
    for day, batch in enumerate(batches, 1):
        (tmp_path / f"2024-01-0{day}.json").write_text(json.dumps(batch))
        states = airflow.run("screen_before_load", f"2024-01-0{day}")
        seen.append((airflow.xcom("screen")["status"], states["screen"], states["load"]))
    assert seen == [
        ("PASS", "success", "success"),
        ("WARN", "success", "success"),
        ("BLOCK", "failed", "upstream_failed"),
    ]
    summary, events = airflow.xcom("screen"), airflow.events("source/payments")
    assert summary["decision"]["reason"].startswith("type_mismatch in 'amount': 10% of values are text")
    assert list(map(json.loads, Path(summary["dead_letter"]).read_text().splitlines())) == batches[2]
    assert [extra["airflow.dq.result"]["position"] for extra in events] == [2, 4]
    assert "secret" not in json.dumps([summary, events])
    with closing(sqlite3.connect(airflow.warehouse)) as warehouse:
        assert warehouse.execute("SELECT COUNT(*) FROM payments").fetchall() == [(200,)]
    assert not evaluate_gate("source/payments", ledger=airflow.ledger, min_score=0.5).open


def test_the_decorator_mapping_retries_and_a_call_in_a_task(airflow, tmp_path):
    (tmp_path / "a.csv").write_text("id,email\n1,\n2,b\n")
    airflow.define(f"""
        from datetime import timedelta
        ROWS = [{{"id": 1, "email": None}}, {{"id": 2, "email": "b"}}]

        def fail_once(context, result=None):
            assert context["ti"].try_number > 1

        with DAG("d", default_args={{"retries": 1, "retry_delay": timedelta(0)}}):
            @task.dq_screen(source="decorated", post_execute=fail_once, rebaseline="{{{{ false }}}}")
            def decorated(ds=None) -> list[dict]:
                return ROWS

            @task(post_execute=fail_once)
            def called():
                screen(ROWS, source="called")

            decorated(), called()
            DQScreenOperator(task_id="text", source="text", rows='[{{"email": "secret"}}]', retries=0)
            DQScreenOperator.partial(task_id="files", source="files").expand(data_path=["{tmp_path}/a.csv"])
            DQScreenOperator(task_id="lost", source="lost", data_path="s3://in/a.csv", conn_id="undefined", retries=0)
            DQCheckOperator(
                task_id="check", data_path="{tmp_path}/a.csv", rules=[{{"column": "email", "check": "not_null"}}],
                dead_letter="{tmp_path}/dead/{{{{ ds }}}}", retries=0,
            )
    """)
    states = airflow.run("d")
    assert states.pop("text") == "failed" and not airflow.sql("FROM task_runs WHERE asset = 'source/text'")
    assert states.pop("lost") == "failed" and "undefined" in airflow.xcom("lost")["decision"]["reason"]
    assert states == {"decorated": "success", "called": "success", "files[0]": "success", "check": "failed"}
    warned = airflow.sql("SELECT asset, list(warned) FROM task_runs WHERE NOT blocked GROUP BY 1 ORDER BY 1")
    assert warned == [("source/called", [1, 1]), ("source/decorated", [1, 1]), ("source/files", [1])]
    assert len(airflow.events("source/files")) == len(airflow.events("source/decorated")) == 1
    [copy] = (tmp_path / "dead/2024-01-05").rglob("a.csv")
    assert airflow.xcom("check")["dead_letter"] == str(copy)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({}, "say what to screen"),
        ({"rows": [], "data_path": "a.csv"}, "say what to screen"),
        ({"table": "t", "conn_id": "c"}, "does not take table"),
        ({"rows": [], "asset": "other"}, "recorded as the asset source/s"),
        ({"rows": [], "thresholds": {"nul_rate_warn": 1}}, "did you mean"),
    ],
)
def test_mistakes_show_when_the_dag_is_parsed(arguments, said):
    with pytest.raises(DQError, match=said):
        DQScreenOperator(task_id="t", source="s", **arguments)
