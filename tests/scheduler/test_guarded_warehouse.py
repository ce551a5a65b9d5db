"""docs/guard-a-warehouse.md under a real scheduler: from a schema and plain DAGs to an incident that is held."""

import os
import subprocess
from uuid import uuid4

import pytest
from sqlalchemy import make_url
from support.schema import Schema

from dq_ledger import connect
from examples.demo.local_airflow import LocalAirflow

pytestmark = pytest.mark.service

DAGS = """
from pathlib import Path

from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.sdk import DAG, Asset, task


def page(context):
    with Path(__file__).with_name("pages.txt").open("a") as pages:
        print(context["exception"], file=pages)


with DAG("load_orders", default_args={"on_failure_callback": page, "retries": 2}):
    sql = "{{ dag_run.conf.sql }}"
    SQLExecuteQueryOperator(task_id="load", conn_id="warehouse", sql=sql, outlets=[Asset("orders")])

with DAG("revenue", schedule=[Asset("orders")]):
    task(lambda: None, task_id="publish")()
"""


@pytest.fixture
def shop():
    name = f"shop_{uuid4().hex[:8]}"
    schema = Schema(os.environ["DQ_TEST_POSTGRES_URL"], name, last=3)
    yield schema
    schema.execute(f"DROP SCHEMA {name} CASCADE")


def test_two_commands_and_two_settings_hold_an_incident_and_alert(shop, tmp_path):
    dags = tmp_path / "dags"
    dags.mkdir()
    (dags / "shop.py").write_text(DAGS)
    env = {
        "AIRFLOW_CONN_WAREHOUSE": make_url(shop.url).set(drivername="postgres").render_as_string(hide_password=False),
        "AIRFLOW__DQ__RESULTS_PATH": str(tmp_path / "ledger"),
        "AIRFLOW__DQ__PROJECT": "quality/dq.yaml",
        "AIRFLOW__DQ__ATTACH": "enforce",
        # On a busy machine, the API server takes long over its first task.
        "AIRFLOW__WORKERS__EXECUTION_API_TIMEOUT": "120",
    }
    airflow = LocalAirflow(tmp_path / "airflow", dags, env)
    init = ("init", "conn:warehouse", "--schema", shop.prefix[:-1], "-o", "quality")
    for command in (init, ("review", "quality/dq.yaml", "--accept-all")):
        subprocess.run(["dq", *command], cwd=dags, env=airflow.env, check=True)
    assert len(list(dags.glob("quality/rules/*.yaml"))) == 8

    with airflow:
        airflow.await_dags("load_orders", "revenue")
        airflow.trigger("load_orders", "good", conf={"sql": shop.load("orders", 2)})
        assert airflow.finish("load_orders", "good") == {"load": "success", "dq_check_orders": "success"}
        assert airflow.finish("revenue", airflow.nth_run("revenue", 1)) == {
            "dq_gate_orders": "success",
            "publish": "success",
        }

        airflow.trigger("load_orders", "in_cents", conf={"sql": shop.load("orders", 1, factor=100)})
        assert airflow.finish("load_orders", "in_cents") == {"load": "success", "dq_check_orders": "failed"}
        airflow.trigger("revenue", "by_hand")
        assert airflow.finish("revenue", "by_hand") == {"dq_gate_orders": "skipped", "publish": "skipped"}
        assert len(airflow.runs("revenue")) == 2
        assert [event["source_task_id"] for event in airflow.api("GET", "assets/events")["asset_events"]] == [
            "dq_check_orders"
        ]

    assert "'amount', the typical size went from" in (dags / "pages.txt").read_text()
    faults = connect(tmp_path / "ledger").sql("SELECT asset, kind, rule, run_id FROM open_faults").fetchall()
    assert faults == [("orders", "blocked", "monitor", "in_cents")]
