"""`[dq] attach` and `quality_dag`, on DAGs that know nothing of data quality."""

import sys
from pathlib import Path

import pytest
from airflow.serialization.serialized_objects import DagSerialization
from support.dag_runs import airflow  # noqa: F401

PROJECT = """
conn_id: warehouse
defaults: {alert: pager.tell}
assets:
  orders: {by: day, rules: [{column: email, check: not_null}]}
  staging: {upstream: [orders]}
"""
DAGS = """
from airflow.sdk import Metadata

orders = Asset("orders")

with DAG("load", default_args={"conn_id": "other", "retries": 0}):
    @task(outlets=[orders])
    def load(outlets=None, ds=None):
        assert ds != "2024-02-02"
        yield Metadata(outlets[0], {"file": "a.csv"})

    load() >> [task(lambda: 1, task_id="stage", outlets=[Asset("staging")])(), task(lambda: 1, task_id="tidy")()]

with DAG("report", schedule=[orders]):
    task(lambda: 1, task_id="publish", trigger_rule="one_failed")()

with DAG("other", schedule=[Asset("clicks")]):
    task(lambda: 1, task_id="count", outlets=[Asset("counts")])()
"""
REPAIR = "UPDATE orders SET email = 'a'"


@pytest.fixture
def attached(airflow, monkeypatch):
    def attach(mode, dags=DAGS, project=PROJECT):
        (airflow.folder / "dq.yaml").write_text(project)
        monkeypatch.setenv("AIRFLOW__DQ__PROJECT", "dq.yaml")
        monkeypatch.setenv("AIRFLOW__DQ__ATTACH", mode)
        airflow.define(dags)
        return airflow

    airflow.told = []
    pager = type(sys)("pager")
    pager.tell = lambda context: airflow.told.append(context["dq"].headline)
    monkeypatch.setitem(sys.modules, "pager", pager)
    return attach


def test_enforce_checks_before_the_event_and_holds_consumers(attached):
    airflow = attached("enforce")
    assert airflow.dags["other"].task_ids == ["count"]
    states = airflow.run("load", "2024-01-09")
    assert states == {"load": "success", "dq_check_orders": "failed", "stage": "upstream_failed", "tidy": "success"}
    assert airflow.events("orders") == []
    assert airflow.run("report") == {"dq_gate_orders": "skipped", "publish": "skipped"}
    assert [line.partition(":")[0] for line in airflow.told] == ["orders fails", "report is held by orders"]
    airflow.execute(REPAIR)
    assert set(airflow.run("load", "2024-01-10").values()) == {"success"}
    [event] = airflow.events("orders")
    assert (event["file"], event["airflow.dq.result"]["blocked"]) == ("a.csv", False)
    assert len(airflow.events("staging")) == 1
    assert airflow.sql("SELECT DISTINCT asset, upstream FROM lineage_edges") == [("staging", "orders")]
    assert set(airflow.run("report", "2024-01-10").values()) == {"success"}
    assert airflow.run("load", "2024-02-02")["load"] == "failed"
    assert airflow.sql("SELECT asset, kind FROM open_faults") == [("orders", "failed_load")]


def test_observe_fails_nothing_and_records_what_would_have_been_held(attached):
    airflow = attached("observe")
    assert set(airflow.run("load", "2024-01-09").values()) == {"success"}
    assert [event["airflow.dq.result"]["blocked"] for event in airflow.events("orders")] == [True]
    assert set(airflow.run("report").values()) == {"success"}
    assert airflow.sql("SELECT dag_id, open, action FROM gate_decisions") == [("report", False, "warn")]


@pytest.mark.parametrize("project", [PROJECT + "  - [", PROJECT.replace("by:", "bye:")])
def test_a_broken_project_stops_only_what_it_may_guard(attached, project):
    airflow = attached("enforce", project=project)
    airflow.execute(REPAIR)
    states = airflow.run("load")
    assert (states["load"], states["dq_check_orders"], airflow.events("orders")) == ("success", "failed", [])
    assert airflow.run("report") == {"dq_gate_orders": "failed", "publish": "upstream_failed"}
    assert set(airflow.run("other").values()) == {"success"}
    assert len(airflow.events("counts")) == 1


@pytest.mark.parametrize("lose", [Path.unlink, lambda file: file.write_text("")])
def test_a_lost_project_opens_no_gate_of_an_asset_that_was_never_checked(attached, lose):
    airflow = attached("enforce")
    lose(airflow.folder / "dq.yaml")
    assert airflow.run("report") == {"dq_gate_orders": "failed", "publish": "upstream_failed"}


def test_a_broken_project_leaves_other_events_to_their_loaders(attached):
    airflow = attached("enforce", project=PROJECT + "  - [")
    # A run that began before the mistake has no such task.
    dag = airflow.dags["other"]
    check = dag.task_dict.pop("dq_check_counts")
    dag.task_group.children.pop(check.task_id)
    dag.get_task("count").downstream_task_ids.clear()
    assert airflow.run("other") == {"dq_gate_clicks": "success", "count": "success"}
    assert len(airflow.events("counts")) == 1


def test_mapped_and_grouped_loaders_share_one_check_and_parse_alike_each_time(attached):
    dags = """
        with DAG("load"):
            @task_group
            def parts():
                task(lambda n: n, task_id="part", outlets=[Asset("orders")]).expand(n=[1, 2])
                task(lambda: 1, task_id="rest", outlets=[Asset("orders")])()
            parts()
    """
    airflow = attached("enforce", dags)
    first = airflow.dags["load"]
    airflow.define(dags)
    assert DagSerialization.to_dict(first) == DagSerialization.to_dict(airflow.dags["load"])
    airflow.execute(REPAIR)
    assert airflow.run("load", "2024-01-09")["parts.dq_check_orders"] == "success"
    assert len(airflow.events("orders")) == 1


def test_doctor_reports_coverage_and_what_is_left_alone(attached, dq):
    airflow = attached(
        "enforce",
        """
        from airflow.providers.standard.operators.bash import BashOperator

        with DAG("out", schedule=[Asset("orders")], tags=["dq:off"]):
            BashOperator(task_id="a", bash_command="echo {{ ds }}", outlets=[Asset("clicks")])
        with DAG("by_hand", schedule=[Asset("orders")]):
            require_quality("orders") >> BashOperator(task_id="a", bash_command="echo {{ ds | default('') }}")
        with DAG("load"):
            BashOperator(task_id="a", bash_command="echo {{ ds }}", outlets=[Asset("orders")])
        """,
    )
    assert [airflow.dags[name].task_ids for name in ("out", "by_hand")] == [["a"], ["require_quality", "a"]]
    found = dq("doctor", airflow.folder, "--json").json
    assert [(each["code"], each["where"]) for each in found["findings"]] == [("no_logical_date", "out.a")]
    assert found["coverage"] == {
        "attach": "enforce",
        "assets": 2,
        "checked": ["orders"],
        "unchecked": ["staging"],
        "not_in_project": ["clicks"],
        "gated": ["by_hand on orders"],
        "ungated": ["out on orders"],
        "left_alone": {"by_hand": "it is wired by hand", "out": "it has the tag dq:off"},
    }


def test_quality_dag_alerts_to_a_table_that_stays_the_same(attached):
    airflow = attached("off", "dag = quality_dag('dq.yaml')", PROJECT.replace("by: day", "every: 0.001s"))
    airflow.execute(REPAIR)
    for day in ("2024-01-09", "2024-01-10"):
        assert airflow.run("data_quality", day) == {"check_orders": "success", "status": "failed"}
    assert (airflow.told, airflow.events("orders")) == (["orders is overdue"], [])
