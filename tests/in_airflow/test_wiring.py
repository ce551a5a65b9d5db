"""What a check records of its place in its DAG."""

from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG

from dq_ledger import DQCheckOperator, RuleSet
from dq_ledger.airflow.wiring import describe

RULES = RuleSet(name="orders", rules=[{"column": "id", "check": "not_null"}])


def test_a_rebuild_starts_at_the_first_task_that_does_work_and_not_at_a_shared_start():
    with DAG("nightly"):
        extract, load, other = (
            BashOperator(task_id=name, bash_command="true") for name in ("extract", "load", "other")
        )
        check = DQCheckOperator(task_id="check", asset="orders", ruleset=RULES, conn_id="warehouse", table="orders")
        EmptyOperator(task_id="start") >> [extract, other]
        extract >> EmptyOperator(task_id="extracted") >> load >> check

    assert describe(check, "orders")["loads"] == ["extract"]
