"""What the command line and Python send through the standard client, at once and by `dq lineage replay`."""

import json
import os
import subprocess
import sys

import pytest
from freezegun import freeze_time
from support.dag_runs import airflow  # noqa: F401
from support.histories import record, result
from support.lineage_server import LineageServer, verdicts

from dq_ledger import evaluate_gate, run_checks
from dq_ledger.ledger.runs import Dataset, RunKey
from dq_ledger.lineage import replay, sending
from dq_ledger.producers.staging import promote_run

IDS = {"name": "ids", "rules": [{"column": "id", "check": "not_null"}]}
SIZE = {"name": "size", "rules": [{"check": "row_count", "condition": {"geq_to": 1}}]}
GOOD, BAD = [{"id": 1}], [{"id": 1}, {"id": None}]
TABLE = Dataset(namespace="postgres://db:5432", name="shop.public.orders")


def check(ledger, rules=IDS, rows=GOOD, **options):
    return run_checks(rules, rows, asset="orders", ledger=ledger, **options)


def shown(server):
    return verdicts(server.endings[-1]["inputs"][0]["inputFacets"])


def test_a_passed_and_a_blocked_check_are_each_one_run(server, ledger, tmp_path):
    path = tmp_path / "orders.csv"
    for text in ("id,x\n1,a\n", "id,x\n1,a\n,b\n"):
        path.write_text(text)
        check(ledger, rows=path)
    assert [event["eventType"] for event in server.events] == ["START", "COMPLETE", "START", "FAIL"]
    first, same, other, _ = (event["run"]["runId"] for event in server.events)
    assert first == same != other
    [read] = server.events[-1]["inputs"]
    assert (read["namespace"], read["name"], server.events[-1]["outputs"]) == ("file", str(path), [])
    assert verdicts(read["facets"]) == verdicts(read["inputFacets"]) == {"id_not_null": False}
    assert read["inputFacets"]["dataQualityMetrics"]["rowCount"] == 2
    assert server.events[-1]["run"]["facets"]["test"]["tests"][0]["actual"] == "1"


def test_only_what_is_recorded_is_sent(server, ledger):
    run_checks(IDS, GOOD)
    evaluate_gate("orders", ledger=ledger, min_score=1)
    assert server.events == []
    evaluate_gate("orders", ledger=ledger, min_score=1, record=True)
    [decision] = server.endings[0]["run"]["facets"]["dq_gateDecision"]["decisions"]
    assert (decision["open"], decision["reasons"][0]["code"]) == (False, "no_runs")


def test_a_ruleset_is_shown_until_it_runs_again_or_is_retired(server, ledger):
    check(ledger, IDS, BAD)
    check(ledger, SIZE)
    assert shown(server) == {"id_not_null": False, "row_count": True}
    check(ledger, IDS)
    assert shown(server) == {"id_not_null": True, "row_count": True}
    ledger.retire("orders", "ids")
    check(ledger, SIZE)
    assert shown(server) == {"row_count": True}


def test_a_backfill_hides_no_failure_but_a_retry_does(server, ledger):
    check(ledger, rows=BAD, run_id="today")
    check(ledger, as_of="2020-01-01")
    assert shown(server) == {"id_not_null": False}
    check(ledger, run_id="today")
    assert shown(server) == {"id_not_null": True}


def test_rules_on_other_data_of_the_asset_stay_off_this_dataset(server, ledger, tmp_path):
    (tmp_path / "a.csv").write_text("id\n1\n")
    check(ledger, IDS, BAD)
    check(ledger, SIZE, tmp_path / "a.csv")
    assert shown(server) == {"row_count": True}


def test_a_staged_audit_does_not_speak_for_the_table(server, ledger, dq):
    record(ledger, "1", [result("audit", "fail")], staged=True, ruleset="audit", dataset=TABLE)
    record(ledger, "2", [result("daily")], dataset=TABLE)
    promote_run(ledger, "orders", RunKey(None, "1"))
    dq("lineage", "replay")
    audit, daily = server.endings
    assert audit["run"]["facets"]["test"]["tests"][0]["status"] == "fail"
    assert "dataQuality" not in json.dumps(audit["inputs"])
    assert verdicts(daily["inputs"][0]["facets"]) == {"daily": True}


def test_no_cell_or_password_is_sent(server, ledger):
    rules = [
        {"column": "email", "check": "format", "format": "email"},
        {"name": "cast", "check": "expression", "sql": "CAST(email AS INTEGER) > 0"},
    ]
    check(ledger, {"name": "m", "rules": rules}, [{"email": "ann-at-example"}])
    check(ledger, rows="postgresql://ann:hunter2@127.0.0.1:9/shop", table="orders")
    evaluate_gate("orders", ledger=ledger, min_score=1, last=2, record=True)
    assert [event["eventType"] for event in server.endings] == ["FAIL", "FAIL", "COMPLETE"]
    assert not [word for word in ("ann-at-example", "hunter2") if word in json.dumps(server.events)]


@pytest.mark.parametrize("fault", ["hangs", "refuses"])
def test_a_sick_server_fails_nothing_and_is_tried_once(server, ledger, monkeypatch, caplog, fault):
    monkeypatch.setattr(sending, "PATIENCE_SECONDS", 1)
    server.answering.clear() if fault == "hangs" else setattr(server, "status", 401)
    assert [check(ledger).position for _ in range(3)] == [2, 4, 6]
    assert len(server.events) == 1
    assert caplog.text.count("dq lineage replay") == 1


def test_a_wrong_configuration_fails_no_check_and_replay_names_it(send_to, ledger, dq):
    os.environ["OPENLINEAGE__TRANSPORT__TYPE"] = "http"
    assert check(ledger).position == 2
    ran = dq("lineage", "replay")
    assert (ran.status, "configuration is wrong" in ran.err) == (2, True)


def in_new_process(code, tmp_path):
    start = f"import sys, dq_ledger\ndq_ledger.run_checks({IDS}, {GOOD}, asset='a', ledger='ledger')\n"
    return subprocess.run(
        [sys.executable, "-c", start + code], cwd=tmp_path, capture_output=True, text=True, timeout=60
    )


def test_without_configuration_neither_the_client_nor_airflow_is_loaded(tmp_path):
    ran = in_new_process("print(sorted({'openlineage', 'airflow'} & set(sys.modules)))", tmp_path)
    assert (ran.stdout, ran.stderr) == ("[]\n", "")


def test_a_server_that_never_answers_lets_the_process_end(tmp_path):
    with LineageServer() as hanging:
        hanging.answering.clear()
        (tmp_path / "openlineage.yml").write_text(f"transport: {{type: http, url: '{hanging.endpoint}', timeout: 600}}")
        ran = in_new_process("", tmp_path)
    assert (ran.returncode, len(hanging.events), "no answer in 3 s" in ran.stderr) == (0, 1, True)


def test_replay_sends_what_was_sent_at_the_time(server, ledger, dq, monkeypatch):
    monkeypatch.setattr(replay, "_BATCH", 2)
    for rules, rows in [(IDS, BAD), (SIZE, GOOD), (SIZE, BAD), (IDS, GOOD), (SIZE, GOOD)]:
        check(ledger, rules, rows)
    evaluate_gate("orders", ledger=ledger, min_score=1, record=True)
    live = server.events.copy()
    assert dq("lineage", "replay", "--json").json == {"task_runs": 5, "decisions": 1}
    assert server.events == live * 2


def test_replay_takes_assets_and_a_period(server, ledger, dq):
    with freeze_time("2020-01-01"):
        record(ledger, "old")
    record(ledger, "new")
    record(ledger, "other", asset="customers")
    assert dq("lineage", "replay", "orders", "--since", "1d").out == "Sent 1 task run and 0 decisions.\n"
    assert dq("lineage", "replay", "--json").json["task_runs"] == 3
    ran = dq("lineage", "replay", "order")
    assert (ran.status, "did you mean 'orders'" in ran.err) == (2, True)


def test_runs_from_before_openlineage_was_on_borrow_the_name_of_their_table(server, ledger, dq):
    for run_id, dataset in [("before", None), ("after", TABLE)]:
        record(ledger, run_id, source="warehouse", table="orders", dataset=dataset)
    dq("lineage", "replay")
    assert [event["inputs"][0]["name"] for event in server.endings] == [TABLE.name] * 2


def test_replay_says_when_it_cannot_send(server, send_to, ledger, dq):
    record(ledger, "1")
    server.status = 401
    ran = dq("lineage", "replay")
    assert (ran.status, "401" in ran.err, "Sent 0 task runs" in ran.err) == (2, True, True)
    send_to(None)
    ran = dq("lineage", "replay")
    assert (ran.status, "set OPENLINEAGE_URL" in ran.err) == (2, True)


def test_run_checks_sends_nothing_from_a_task_that_the_provider_leaves_out(server, airflow, monkeypatch):
    monkeypatch.setattr("airflow.providers.openlineage.conf.selective_enable", lambda: True)
    monkeypatch.setattr("dq_ledger.airflow.openlineage.provider_is_active", lambda: True)
    monkeypatch.setattr("dq_ledger.airflow.openlineage.provider_client", sending.standard_client)
    airflow.define(f"""
        from airflow.providers.openlineage.utils.selective_enable import enable_lineage

        @task
        def check(asset):
            run_checks({IDS}, {GOOD}, asset=asset)

        with DAG("d"):
            enable_lineage(check("shared")) >> check("private")
    """)
    assert set(airflow.run("d").values()) == {"success"}
    assert {job for event in server.events if (job := event["job"]["name"]).startswith("dq.")} == {
        "dq.check.shared.ids"
    }
