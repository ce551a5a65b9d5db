import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from support.dag_runs import airflow  # noqa: F401

RULES = """
rules:
  - {column: id, check: unique}
  - {column: note, check: not_null, severity: warn}
"""


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "orders.yaml").write_text(RULES)
    (tmp_path / "good.csv").write_text("id,note\n1,a\n2,\n")
    (tmp_path / "bad.csv").write_text("id,note\n1,a\n1,b\n")
    with closing(sqlite3.connect("shop.db")) as database:
        database.executescript("CREATE TABLE orders (id, note); INSERT INTO orders VALUES (1, 'a'), (1, 'b'), (2, 'c')")


def test_the_status_follows_the_verdict_and_fail_on(dq):
    statuses = [
        dq("check", "orders.yaml", file, "--fail-on", fail_on).status
        for file in ("good.csv", "bad.csv")
        for fail_on in ("error", "warn", "never")
    ]
    assert statuses == [0, 1, 0, 1, 1, 0]


def test_it_records_only_with_an_asset_and_says_so(dq, ledger):
    ran = dq("check", "orders.yaml", "good.csv", "--json")
    assert (ran.json["position"], "Not recorded" in ran.err, Path(ledger.location).exists()) == (None, True, False)
    ran = dq(
        "check", "orders.yaml", "good.csv", "--json", "--asset", "orders", "--run-id", "r1", "--as-of", "2024-01-05"
    )
    told = {key: ran.json[key] for key in ("asset", "ruleset", "run_id", "position", "rows", "score", "warned_rules")}
    assert list(told.values()) == ["orders", "orders", "r1", 2, 2, 0.875, ["note_not_null"]]
    assert [(each["rule"], each["status"], each["observed"]) for each in ran.json["results"]] == [
        ("id_unique", "pass", 0),
        ("note_not_null", "warn", 1),
    ]
    assert dq("sql", "SELECT as_of::DATE::TEXT AS day FROM runs", "--json").json == [{"day": "2024-01-05"}]


def test_a_table_is_checked_through_a_url(dq):
    assert dq("check", "orders.yaml", "sqlite:///shop.db", "--table", "orders").status == 1
    assert dq("check", "orders.yaml", "sqlite:///shop.db", "--table", "orders", "--where", "note <> 'a'").status == 0


def test_through_an_airflow_connection_standard_output_holds_the_json_alone(tmp_path):
    env = os.environ | {
        "AIRFLOW_CONN_SHOP": json.dumps({"conn_type": "sqlite", "host": str(tmp_path / "shop.db")}),
        "OPENLINEAGE__TRANSPORT__TYPE": "console",
        "AIRFLOW__DQ__RESULTS_PATH": str(tmp_path / "from_airflow"),
    }
    command = [sys.executable, "-m", "airflow", "dq", "check", "orders.yaml", "conn:shop", "--table", "orders"]
    ran = subprocess.run([*command, "--asset", "orders", "--json"], env=env, capture_output=True, text=True)
    assert (ran.returncode, json.loads(ran.stdout)["failed_rules"]) == (1, ["id_unique"])
    assert (tmp_path / "from_airflow" / "runs").is_dir()


def test_a_connection_in_airflows_database_is_found(tmp_path, airflow):
    from airflow.models import Connection
    from airflow.utils.session import create_session

    with create_session() as session:
        session.add(Connection(conn_id="stored_shop", conn_type="sqlite", host=str(tmp_path / "shop.db")))
    command = [Path(sys.executable).with_name("dq"), "check", "orders.yaml", "conn:stored_shop", "--table", "orders"]
    ran = subprocess.run([*command, "--json"], capture_output=True, text=True)
    assert (ran.returncode, "deprecated" in ran.stderr) == (1, False), ran.stderr
    assert json.loads(ran.stdout)["failed_rules"] == ["id_unique"]


def test_rules_that_all_await_review_block_nothing_and_give_no_score(dq):
    Path("draft.yaml").write_text("rules: [{column: id, check: unique, confidence: observed}]")
    ran = dq("check", "draft.yaml", "good.csv", "--json")
    assert (ran.status, ran.json["score"], "dq review draft.yaml" in ran.err) == (0, None, True)


def test_explain_prints_sql_and_records_nothing(dq):
    ran = dq("check", "orders.yaml", "bad.csv", "--explain", "--asset", "orders")
    assert (ran.status, "SELECT" in ran.out, dq("sql", "FROM runs", "--json").json) == (0, True, [])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("gone.yaml", "good.csv"), "gone.yaml"),
        (("orders.yaml", "gone*.csv"), "gone*.csv"),
        (("orders.yaml", "sqlite:///shop.db", "--table", "ordres"), "ordres"),
        (("orders.yaml", "conn:shop"), "--table"),
        (("orders.yaml", "postgresql+psycopg://ann:hunter2@127.0.0.1:9/shop", "--table", "orders"), "127.0.0.1"),
        (("orders.yaml", "good.csv", "--asset", "orders", "--ledger", "good.csv/ledger"), "cannot be"),
        (("orders.yaml", "good.csv", "--asset", "orders", "--as-of", "yesterday"), "2024-01-31"),
        (("orders.yaml", "good.csv", "--upstream", "raw"), "name the asset"),
        (("orders.yaml", "good.csv", "--asset", " "), "an asset is"),
    ],
)
def test_a_mistake_gives_one_clear_message(dq, arguments, message):
    ran = dq("check", *arguments)
    assert (ran.status, ran.out) == (2, "")
    assert ran.err.count("dq: ") == 1 and message in ran.err
    assert "Traceback" not in ran.err and "hunter2" not in ran.err


def test_with_no_ledger_the_error_says_how_to_give_one(dq, monkeypatch):
    monkeypatch.delenv("DQ_LEDGER")
    ran = dq("check", "orders.yaml", "good.csv", "--asset", "orders")
    assert ran.status == 2 and "DQ_LEDGER" in ran.err and "results_path" in ran.err


def test_an_ascii_terminal_gets_its_answer(tmp_path):
    (tmp_path / "orders.yaml").write_text("rules: [{name: größe, column: id, check: unique}]", encoding="utf-8")
    command = [Path(sys.executable).with_name("dq"), "check", "orders.yaml", "good.csv"]
    env = os.environ | {"PYTHONIOENCODING": "ascii"}
    assert b"gr\\xf6\\xdfe" in subprocess.check_output(command, env=env)
    assert json.loads(subprocess.check_output([*command, "--json"], env=env))["results"][0]["rule"] == "größe"
