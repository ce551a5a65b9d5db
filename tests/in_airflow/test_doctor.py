import subprocess
import sys
from textwrap import dedent
from types import SimpleNamespace

import pytest
from support.dag_runs import PRELUDE
from support.histories import record

from dq_ledger.airflow import doctor

PRODUCER = """
from airflow.providers.standard.operators.empty import EmptyOperator as Task

orders = asset_quality(Asset("orders"), ruleset="orders.yaml", conn_id="warehouse", table="orders")
with DAG("producer"):
    DQCheckOperator(task_id="check", asset=orders)
"""


@pytest.fixture
def examine(dq, tmp_path):
    def run(consumer, *options):
        folder = tmp_path / "dags"
        folder.mkdir(exist_ok=True)
        (folder / "orders.yaml").write_text("rules: [{column: id, check: unique}]")
        body = "".join(f"    {line}\n" for line in dedent(consumer).strip().splitlines())
        (folder / "dags.py").write_text(f"{PRELUDE}{PRODUCER}with DAG('consumer'):\n{body}")
        ran = dq("doctor", folder, "--json", *options)
        assert ran.status == (1 if ran.json["findings"] else 0)
        return [(finding["code"], finding["where"], finding["message"]) for finding in ran.json["findings"]]

    return run


def test_sound_wiring_has_no_findings(examine):
    assert not examine("""
        gate = require_quality(orders, min_score=1, must_pass=["id_unique"], ruleset="orders")
        Task(task_id="before") >> gate >> Task(task_id="after", trigger_rule="all_done")
        Task(task_id="tidy").as_teardown()
    """)


@pytest.mark.parametrize(
    ("consumer", "code", "where", "message"),
    [
        ("require_quality('ordres', min_score=1)", "unchecked_asset", "consumer.require_quality", "mean 'orders'"),
        ("require_quality(orders, min_score=1, must_pass='id_uniq')", "unknown_rule", "consumer", "mean 'id_unique'"),
        ("require_quality(orders, min_score=1, ruleset='daily')", "unknown_ruleset", "consumer", "'daily'"),
        ("require_quality(orders, min_score=1); Task(task_id='t')", "bypass", "consumer.t", "does not wait"),
        (
            "require_quality(orders, min_score=1) >> Task(task_id='t', trigger_rule='always')",
            *("bypass", "consumer.t", "trigger_rule"),
        ),
        (
            "require_quality(orders, min_score=1, on_block='fail') >> Task(task_id='t', trigger_rule='all_done')",
            *("bypass", "consumer.t", "trigger_rule"),
        ),
        (
            "Task(task_id='t', inlets=[asset_quality(Asset('orders'), ruleset='other.yaml')])",
            *("two_rulesets", "orders", "in consumer and another in producer"),
        ),
        ("DQCheckOperator(task_id='t', asset=orders, ruleset='gone.yaml')", "bad_rules", "consumer.t", "gone.yaml"),
        ("raise ValueError('the cause\\nand more')", "import_error", "dags.py", "ValueError: the cause and more"),
        ("require_quality(orders, min_score=95)", "import_error", "dags.py", "write 95% as 0.95"),
    ],
)
def test_each_fault_is_found(examine, consumer, code, where, message):
    [finding] = examine(consumer)
    assert finding[0] == code and where in finding[1] and message in finding[2]


def test_a_check_from_outside_airflow_is_found_in_the_ledger(examine, ledger):
    record(ledger, "r1", asset="stock")
    gate = "require_quality('stock', min_score=1, must_pass='r3')"
    assert examine(gate) == []
    assert [finding[0] for finding in examine(gate, "--no-ledger")] == ["unchecked_asset"]


def test_an_unwritable_ledger_is_found(examine, tmp_path):
    (tmp_path / "file").touch()
    [(code, _, message)] = examine("pass", "--ledger", tmp_path / "file" / "ledger")
    assert code == "ledger" and "cannot be" in message


def test_another_provider_that_claims_our_names_is_found(examine, tmp_path, monkeypatch):
    info = {"package-name": "rival", "task-decorators": [{"name": "dq_check"}], "config": {"dq": {}}}
    monkeypatch.setattr(doctor, "entry_points", lambda group: [SimpleNamespace(load=lambda: lambda: info)])
    [(code, where, message)] = examine("pass")
    assert (code, where) == ("name_clash", "rival") and "@task.dq_check, the [dq] settings" in message


def test_nothing_of_airflows_own_log_is_printed(tmp_path):
    (tmp_path / "broken.py").write_text("import nope  # An Airflow DAG.")
    # In a process of its own, since Airflow binds its log to a stream when it is imported.
    program = [sys.executable, "-c", "from dq_ledger.cli.app import main; main()", "doctor", tmp_path, "--no-ledger"]
    ran = subprocess.run(program, capture_output=True, text=True)
    assert "No module named 'nope'" in ran.stdout and "1 problem in 0 DAGs" in ran.stdout
    assert "DagBag" not in ran.stderr and "nope" not in ran.stderr
