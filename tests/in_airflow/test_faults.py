"""What opens and closes a fault, where that depends on Airflow's tasks."""

import pytest
from support.dag_runs import airflow  # noqa: F401

from dq_ledger import evaluate_gate, waive

SOURCE = 'asset=Asset("orders"), conn_id="warehouse", table="orders"'
EMAIL, IDS = ([{"column": column, "check": "not_null"}] for column in ("email", "id"))


def held_by(airflow):
    return [(reason.kind, reason.task_id) for reason in evaluate_gate("orders", ledger=airflow.ledger).reasons]


def clear(airflow, dag_id):
    """Run the latest run's tasks again. `dag.test()` would give the run another id."""
    run = airflow.last
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("airflow.models.dagrun.DagRun.generate_run_id", staticmethod(lambda **_: run.run_id))
        states = airflow.run(dag_id, run.logical_date)
    assert airflow.last.run_id == run.run_id
    return states


def test_another_dags_task_of_the_same_name_does_not_speak_for_this_one(airflow):
    airflow.define(f"""
        with DAG("daily"):
            DQCheckOperator(task_id="check", rules={EMAIL}, {SOURCE})

        with DAG("hourly"):
            DQCheckOperator(task_id="check", rules={IDS}, {SOURCE})
    """)
    assert (airflow.run("daily"), airflow.run("hourly")) == ({"check": "failed"}, {"check": "success"})
    assert held_by(airflow) == [("blocked", "check")]


def test_a_passed_run_whose_check_dies_when_it_is_cleared_is_unchecked_everywhere(airflow, tmp_path):
    airflow.define(f"""
        from pathlib import Path

        @task.dq_check(rules={IDS}, {SOURCE})
        def check():
            assert not Path({str(tmp_path / "die")!r}).exists()

        with DAG("d"):
            check()
    """)
    airflow.run("d")
    (tmp_path / "die").touch()
    clear(airflow, "d")
    assert (held_by(airflow), airflow.sql("SELECT status FROM asset_status")) == ([("died", "check")], [("unchecked",)])


def test_a_check_that_skips_itself_leaves_no_fault(airflow):
    airflow.define(f"""
        from airflow.sdk.exceptions import AirflowSkipException

        @task.dq_check(rules={IDS}, {SOURCE})
        def check(ds=None):
            if ds == "2024-01-06":
                raise AirflowSkipException

        with DAG("d"):
            check()
    """)
    assert [airflow.run("d", day)["check"] for day in ("2024-01-05", "2024-01-06")] == ["success", "skipped"]
    assert held_by(airflow) == []


def test_one_mapped_check_that_dies_holds_the_gate_outside_airflow_too(airflow):
    airflow.define(f"""
        @task.dq_check(asset="orders", rules={IDS})
        def check(number):
            return [{{"id": 1 / number}}]

        with DAG("d"):
            check.expand(number=[0, 1])
    """)
    assert airflow.run("d") == {"check[0]": "failed", "check[1]": "success"}
    assert held_by(airflow) == [("died", "check")]


def test_a_partition_that_has_left_the_list_holds_until_its_rows_are_repaired(airflow, tmp_path):
    days = tmp_path / "days"
    days.write_text("2024-01-08 2024-01-07")
    airflow.define(f"""
        from pathlib import Path

        @task
        def days():
            return [f"day = '{{day}}'" for day in Path({str(days)!r}).read_text().split()]

        with DAG("d"):
            DQCheckOperator.partial(task_id="check", rules={EMAIL}, {SOURCE}).expand(partition_clause=days())
    """)
    airflow.run("d")
    days.write_text("2024-01-07")
    assert set(clear(airflow, "d").values()) == {"success"}
    assert "2024-01-08" in str(evaluate_gate("orders", ledger=airflow.ledger))
    airflow.execute("UPDATE orders SET email = 'a'")
    airflow.run("d", "2024-01-06")
    assert held_by(airflow) == []


@pytest.mark.parametrize("death", ["pre_execute=lambda _: 1 / 0", "python_callable=lambda: 1 / 0"])
def test_a_renamed_task_closes_the_fault_of_its_dead_predecessor(airflow, death):
    rows = f"""rules={IDS}, partition_clause="day = '2024-01-05'", {SOURCE}"""
    make = "task.dq_check({})()" if "callable" in death else "DQCheckOperator({})"
    airflow.define(f"""
        with DAG("d"):
            {make.format(f"task_id='old', {death}, {rows}")}
    """)
    airflow.run("d")
    assert ("died", "old") in held_by(airflow)
    airflow.define(f"""
        with DAG("d"):
            DQCheckOperator(task_id="new", {rows})
    """)
    airflow.run("d")
    assert held_by(airflow) == []


def test_a_waived_rule_lets_the_producer_succeed_and_emit(airflow):
    airflow.define(f"""
        with DAG("d"):
            DQCheckOperator(task_id="check", rules={EMAIL}, {SOURCE})
    """)
    assert airflow.run("d") == {"check": "failed"}
    waive("orders", rule="email_not_null", duration="1d", reason="known", ledger=airflow.ledger)
    assert (airflow.run("d", "2024-01-06"), len(airflow.events("orders"))) == ({"check": "success"}, 1)
    assert held_by(airflow) == []


def test_a_rule_with_a_template_is_checked_again_as_its_own_run_rendered_it(airflow):
    airflow.define(f"""
        with DAG("d"):
            rules = [{{"column": "email", "check": "not_null", "where": "day = '{{{{ ds }}}}'"}}]
            DQCheckOperator(task_id="check", rules=rules, {SOURCE})
    """)
    airflow.run("d", "2024-01-08"), airflow.run("d", "2024-01-07")
    assert held_by(airflow) == [("blocked", "check")]
    airflow.execute("UPDATE orders SET email = 'a'")
    airflow.run("d", "2024-01-06")
    assert held_by(airflow) == []
