"""Run DAGs in this process with `dag.test()`, on a SQLite warehouse. Import the `airflow` fixture from here."""

import json
import shutil
import sqlite3
from contextlib import closing
from functools import cache
from pathlib import Path
from textwrap import dedent

import pytest

from dq_ledger import connect
from dq_ledger.base.times import to_utc

EXAMPLES = Path(__file__).parents[2] / "examples" / "dags"
PRELUDE = """
from airflow.sdk import DAG, Asset, task, task_group
from dq_ledger import *
"""
ORDERS = """
CREATE TABLE orders (id INTEGER, day TEXT, status TEXT, amount REAL, email TEXT);
INSERT INTO orders VALUES
    (1, '2024-01-05', 'paid', 10, 'a@example.com'), (2, '2024-01-05', 'paid', 20, 'b@example.com'),
    (3, '2024-01-05', 'open', 30, 'c@example.com'), (4, '2024-01-06', 'paid', 40, 'd@example.com'),
    (5, '2024-01-07', 'paid', 50, 'e@example.com'), (6, '2024-01-08', 'lost', 60, NULL);
"""


@cache
def _migrated():
    from airflow.configuration import conf
    from airflow.utils import db

    db.initdb()
    return Path(conf.get("core", "dags_folder"))


class InProcessAirflow:
    def __init__(self, folder, ledger, warehouse):
        self.folder, self.ledger, self.warehouse = folder, ledger, warehouse
        self.dags = {}

    def define(self, source, name="dags.py"):
        """Put a DAG file in the DAGs folder, and load it."""
        from airflow.dag_processing.bundles.manager import DagBundlesManager
        from airflow.dag_processing.dagbag import DagBag, sync_bag_to_db

        (self.folder / name).write_text(PRELUDE + dedent(source))
        bag = DagBag(self.folder / name, bundle_name="dags-folder", bundle_path=self.folder)
        assert not bag.import_errors, "\n".join(bag.import_errors.values())
        DagBundlesManager().sync_bundles_to_db()
        sync_bag_to_db(bag, "dags-folder", None)
        self.dags |= bag.dags

    def example(self, name):
        shutil.copy(EXAMPLES / "orders.yaml", self.folder)
        self.define((EXAMPLES / f"{name}.py").read_text(), f"{name}.py")

    def run(self, dag_id, day="2024-01-05"):
        """Each task's state. A mapped one is named like `check[0]`."""
        self.last = self.dags[dag_id].test(logical_date=to_utc(day))
        instances = self.last.get_task_instances()
        return {ti.task_id + f"[{ti.map_index}]" * (ti.map_index >= 0): ti.state for ti in instances}

    def xcom(self, task_id):
        return self.last.get_task_instance(task_id).xcom_pull(task_ids=task_id)

    def events(self, asset):
        """The `extra` of each of the asset's events."""
        from airflow.models.asset import AssetEvent
        from airflow.utils.session import create_session

        with create_session() as session:
            return [event.extra for event in session.query(AssetEvent).order_by(AssetEvent.id) if event.name == asset]

    def execute(self, statement):
        with closing(sqlite3.connect(self.warehouse)) as database:
            database.executescript(statement)

    def sql(self, query):
        return connect(self.ledger).sql(query).fetchall()


@pytest.fixture
def airflow(tmp_path, ledger, monkeypatch):
    from airflow.api.common.delete_dag import delete_dag
    from airflow.models.asset import AssetEvent
    from airflow.utils.session import create_session

    running = InProcessAirflow(_migrated(), ledger, tmp_path / "warehouse.db")
    running.folder.mkdir(parents=True, exist_ok=True)
    running.execute(ORDERS)
    monkeypatch.setenv("AIRFLOW__DQ__RESULTS_PATH", ledger.location)
    monkeypatch.setenv("AIRFLOW_CONN_WAREHOUSE", json.dumps({"conn_type": "sqlite", "host": str(running.warehouse)}))
    yield running
    shutil.rmtree(running.folder)
    with create_session() as session:
        session.query(AssetEvent).delete()
    # Airflow would take the next test's DAG of the same id for a version of this one.
    for dag_id in running.dags:
        delete_dag(dag_id)
