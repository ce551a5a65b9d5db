import json
import os

import pytest
from support.dag_runs import airflow  # noqa: F401
from typer.main import get_command

from dq_ledger.airflow import listener
from dq_ledger.cli.app import build_app

PASSWORD = 'hün"ter2'


@pytest.mark.parametrize(
    ("command", "needed"),
    [
        ("dq status", {"store"}),
        ("cd /srv && uv run dq check r.yaml \\\n 'conn:shop' --table t", {"store", "shop"}),
        ("/opt/bin/dq check r.yaml --where 'a; b' conn:shop --ledger=here", {"shop"}),
        ("dq diff conn:old conn:new --key id", {"old", "new"}),
        ("load conn:crm; dq gate orders && send conn:mail # conn:old", {"store"}),
        ("cd /opt/dq && load conn:crm", set()),
        ("dbt run --select dq --target prod", set()),
        ("cp -r dq backup/", set()),
    ],
)
def test_a_command_needs_only_what_its_calls_of_dq_use(monkeypatch, command, needed):
    monkeypatch.setenv("AIRFLOW__DQ__RESULTS_CONN_ID", "store")
    assert listener.connections_needed(command) == needed


def test_the_commands_that_get_no_ledger_take_none():
    commands = get_command(build_app()).commands
    assert not [name for name in listener.WITHOUT_LEDGER if any("--ledger" in p.opts for p in commands[name].params)]


def test_a_connection_reaches_its_shell_and_nothing_else(airflow, tmp_path):
    from airflow.models import Connection
    from airflow.models.renderedtifields import RenderedTaskInstanceFields
    from airflow.sdk._shared.secrets_masker import redact
    from airflow.utils.session import create_session

    with create_session() as session:
        session.add(Connection(conn_id="shop", conn_type="generic", password=PASSWORD))
    airflow.define(f"""
        from airflow.providers.standard.operators.bash import BashOperator

        with DAG("shell", user_defined_macros={{"show": "printenv AIRFLOW_CONN_SHOP > {tmp_path}"}}):
            calls = "dq() {{ {{{{ show }}}}/calls; }}; dq check r.yaml conn:shop; exit 1"
            later = BashOperator(task_id="later", bash_command="{{{{ show }}}}/later; true", trigger_rule="all_done")
            BashOperator(task_id="calls", bash_command=calls) >> later
    """)
    assert airflow.run("shell") == {"calls": "failed", "later": "success"}
    handed = (tmp_path / "calls").read_text()
    assert json.loads(handed)["password"] == PASSWORD
    assert "ter2" not in redact(f"AIRFLOW_CONN_SHOP={handed}")
    assert not (tmp_path / "later").read_text()
    assert "AIRFLOW_CONN_SHOP" not in os.environ
    with create_session() as session:
        session.query(Connection).filter_by(conn_id="shop").delete()
        assert "ter2" not in repr([each.rendered_fields for each in session.query(RenderedTaskInstanceFields)])
