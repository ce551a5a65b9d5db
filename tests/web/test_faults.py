"""The pages lead with what is wrong, and never say "pass" of something that failed."""

import html
import re
import shlex
from datetime import timedelta
from unittest.mock import Mock

from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families
from support.damage import file_of
from support.histories import build, day, record, result
from support.web import decide, links, page, words

from dq_ledger import Ledger, revoke_waiver, waive
from dq_ledger.alerts.links import asset_path, dag_run_path, decision_path, fault_path, rule_path, run_path
from dq_ledger.authoring.profiling import profile
from dq_ledger.base.times import now
from dq_ledger.gates import mending
from dq_ledger.ledger.decisions import DECISIONS, Reason
from dq_ledger.ledger.runs import CheckStart, LoadFailure
from dq_ledger.query import gates as query_gates
from dq_ledger.query.connection import Views
from dq_ledger.web.app import create_app
from dq_ledger.web.pages import rule

TASK = {"dag_id": "load", "task_id": "check"}
BAD = result("ids", "fail", message="3 ids are missing", owner="ingest", failing_sql="SELECT 1 FROM t")


class Airflow:
    def __init__(self, *dags):
        self.live = dags

    def dags(self):
        return self.live

    def asset_name(self, asset_id):
        return {"7": "never/checked"}.get(asset_id)


def in_airflow(ledger, airflow):
    views = Views(ledger)
    return TestClient(create_app(lambda: views, lambda: None, airflow=airflow, airflow_url="/air"))


def test_the_first_page_leads_to_a_fault_with_its_sql_and_its_plan(ledger):
    record(ledger, "r0", [BAD], asset="idle")
    for number, outcome in enumerate([BAD, result("ids")]):
        record(ledger, f"r{number}", [outcome], table="t", partition=f"p{number}", on=number, **TASK)
    build(ledger, "mart", "m1", ["orders"], dag_id="build", task_id="check")
    decide(ledger, "mart", upstream=True)
    client = in_airflow(ledger, Airflow("report"))
    first = page(client, "/")
    assert re.search(
        r"Open faults .*? orders: ids 3 ids are missing Partition p0, ruleset main · since [-\d: ]+ · owner ingest "
        r"Holds report \(1 run\)\. Taints mart\. ■ blocked idle: ids .* ◆ tainted mart from orders report",
        words(first),
    )
    fault = page(client, links(first, "fault")[0])
    assert re.search("SELECT 1 FROM t Plan Repair .* Check run r0 .* Rebuild mart: .* Release report", words(fault))
    assert {"/air/dags/load/runs/r0/tasks/check", "/air/dags/report/runs/held/tasks/gate"} <= set(links(fault, "air"))
    assert "p1 ✓ pass p0 ■ blocked" in words(page(client, asset_path("orders")))
    families = text_string_to_metric_families(page(client, "/metrics"))
    gauges = {(each.name, each.labels["asset"]): each.value for family in families for each in family.samples}
    assert [gauges[f"dq_{name}", "orders"] for name in ("score", "open_faults", "held_consumers")] == [1, 1, 0]
    assert [gauges[f"dq_{name}", "mart"] for name in ("tainted", "open_faults", "held_consumers")] == [1, 0, 1]

    waive("orders", run_id="r0", dag_id="load", reason="they were test orders", ledger=ledger)
    assert "This fault is not open" in page(client, links(first, "fault")[0])
    assert "they were test orders" in page(client, run_path("orders", "load", "r0"))


def test_each_try_shows_its_own_results_or_that_it_died(ledger):
    client = in_airflow(ledger, Airflow())
    record(ledger, "r", [BAD], try_number=1, **TASK)
    record(ledger, "r", [result("ids")], try_number=2, **TASK)
    third = {"asset": "orders", "run_id": "r", "as_of": now(), "try_number": 3, **TASK}
    start = ledger.record(CheckStart(**third, ruleset="main", deadline=now() + timedelta(hours=1)))
    ledger.record(LoadFailure(**third, in_check=True, started=start.position))

    def shown(number, task_id="check"):
        return page(client, dag_run_path("load", "r", task_id=task_id, try_number=number))

    assert "3 ids are missing" in shown(1) and "✓ pass" not in words(shown(1))
    assert "✓ pass orders check try 2" in words(shown(2))
    for text in (shown(3), shown(None), shown(None, None)):
        assert "ended without a result: check, try 3" in words(text) and "✓ pass" not in words(text)
        assert "/air/dags/load/runs/r/tasks/check?try_number=3" in links(text)
    assert "Run r ! died" in words(page(client, run_path("orders", "load", "r")))
    record(ledger, "r", [result("ids")], try_number=4, **TASK)
    assert "died" in shown(3) and "died" not in shown(None)


def test_one_partition_of_many_that_fails_is_the_rules_verdict(client, ledger):
    for index in range(35):
        record(
            ledger, "r", [BAD if index == 3 else result("ids")], partition=f"p{index}", map_index=index, on=1, **TASK
        )
    text = words(page(client, rule_path("orders", "main", "ids") + "&runs=30"))
    assert all(part in text for part in ("ids ✕ fail", "1 of 35", "partition p3", "Owner: ingest", "SELECT 1 FROM t"))


def test_a_run_is_held_until_it_is_released_or_its_dag_is_gone(ledger):
    airflow = Airflow("report")
    client = in_airflow(ledger, airflow)
    for run in ("older", "newer"):
        decide(ledger, "orders", run_id=run, covers=(run,))
    assert "unchecked orders report 2 runs" in words(page(client, "/"))
    assert client.get("/api/assets").json()["total"] == 1
    record(ledger, "r1")
    decide(ledger, "orders", run_id="older", covers=("older",))
    assert links(page(client, "/"), "decision") == [decision_path("orders", 2)]
    over, held = (words(page(client, decision_path("orders", position))) for position in (1, 2))
    assert "This run is no longer held" in over and "clear the task" not in over
    assert "Still held" in held and "in run newer of report, clear the task gate" in held
    airflow.live = ()
    assert links(page(client, "/"), "decision") == []


def test_a_quiet_skip_is_held_by_the_check_that_then_fails(client, ledger):
    record(ledger, "good", **TASK)
    early = Reason(code="incomplete", asset="orders", message="its check has not finished")
    decide(ledger, "orders", from_airflow=[early], action="quiet_skip")
    assert links(page(client, "/"), "decision") == []
    record(ledger, "bad", [BAD], **TASK)
    assert "Holds report" in words(page(client, "/"))
    for path in (decision_path("orders", 1), dag_run_path("report", "held")):
        text = words(page(client, path))
        assert "skipped the run without an alert" in text and "3 ids are missing" in text and "✕ bad" not in text


def test_damage_and_a_wrong_path_are_told_on_every_page(client, ledger, tmp_path):
    for run in ("r1", "r2"):
        record(ledger, run, [result("ids")], **TASK)
        decide(ledger, "orders")
    file_of(ledger, 2, stream=DECISIONS).write_bytes(b"spoilt")
    paths = ["/", asset_path("orders"), rule_path("orders", "main", "ids"), dag_run_path("load", "r1"), "/api/runs"]
    for path in paths:
        assert "damaged in the decisions of orders" in page(client, path), path
    assert "? damaged orders" in words(page(client, "/"))
    mistyped = in_airflow(Ledger(tmp_path / "ledgre"), None)
    for path in paths:
        assert "ledgre has no runs, or is not there" in mistyped.get(path).text, path


def test_an_asset_with_no_check_has_a_page(ledger):
    client = in_airflow(ledger, Airflow())
    build(ledger, "mart", "r1", ["source"])
    profile([{"a": 1}], asset="profiled", ledger=ledger)
    for path, name in [(asset_path(each), each) for each in ("source", "profiled")] + [
        ("/airflow-asset?id=7", "never/checked")
    ]:
        assert f"{name} ○ unchecked" in words(page(client, path))
    assert client.get("/airflow-asset?id=8").status_code == 404


def test_a_chart_takes_its_bounds_from_fields_and_marks_a_failure_that_has_no_value(client, ledger, monkeypatch):
    drawn, chart = [], rule.chart
    monkeypatch.setattr(rule, "chart", lambda *given: drawn.append(given[1]) or chart(*given))
    condition = {"geq_to": -10, "less_than": 20, "tolerance": 0.1}
    outcomes = [
        result("told", definition={"check": "max", "column": "a", "condition": condition}),
        result("usual", definition={"check": "not_null", "column": "a"}),
        result("learned", state={"low": 3.0, "high": 9.5}, definition={"check": "anomaly", "direction": "down"}),
        result("empty", "fail", observed=None, observed_text=None, message="no rows"),
    ]
    record(ledger, "r", outcomes, on=1)
    texts = [page(client, rule_path("orders", "main", each.rule)) for each in outcomes]
    assert [[corners[0] for _, corners in lines] for lines in drawn] == [
        [(day(1), bound) for bound in bounds] for bounds in ([-11, 22], [0], [3], [])
    ]
    assert 'class="gap fail"' in texts[3] and 'r="6.5"' in texts[3]


def test_paging_is_stable_and_each_value_of_a_filter_counts(client, ledger):
    for number, status in enumerate(["pass", "warn", "fail"]):
        record(ledger, f"r{number}", [result("a", status)], asset=status, on=number)
    first = client.get("/api/runs?limit=2").json()
    record(ledger, "new", asset="pass", on=9)
    second = client.get(first["next"]).json()
    assert [run["run_id"] for run in first["items"] + second["items"]] == ["r2", "r1", "r0"] and not second["next"]
    both = client.get("/api/assets?status=blocked&status=warn&limit=1").json()
    assert [each["asset"] for each in both["items"] + client.get(both["next"]).json()["items"]] == ["fail", "warn"]
    assert client.get("/api/runs?after=x").status_code == 422
    listed = page(client, "/?status=blocked&status=warn")
    assert (
        links(listed, "assets") == [asset_path("fail"), asset_path("warn")] and 'name="status" value="warn"' in listed
    )


def test_a_faults_page_says_only_what_is_known_of_how_it_ended(ledger, client):
    record(ledger, "r0", [BAD], table="t", **TASK)
    build(ledger, "mart", "m1", ["orders"], dag_id="build", task_id="check")
    [path] = links(page(client, "/"), "fault")
    invented = client.get(fault_path("orders", "0123456789abcdef"))
    assert invented.status_code == 404 and "No open fault has this id" in invented.text
    assert "mended" not in invented.text and "waived" not in invented.text
    waiver = waive("orders", run_id="r0", dag_id="load", reason="test orders", ledger=ledger)
    assert "It has been waived" in page(client, path)
    revoke_waiver("orders", waiver.id, ledger=ledger)
    record(ledger, "r1", [result("ids")], table="t", on=1, **TASK)
    assert "It has been mended" in page(client, path)


def test_commands_name_the_ledger_unless_it_is_airflows(ledger, client):
    record(ledger, "r0", [BAD], **TASK)
    decide(ledger, "orders")
    paths = [asset_path("orders"), decision_path("orders", 1), links(page(client, "/"), "fault")[0]]

    def commands(client):
        found = [each for path in paths for each in re.findall("<code>(dq [a-z]+ .*?)</code>", page(client, path))]
        return [shlex.split(html.unescape(each)) for each in found]

    assert {"mend", "waive", "profile"} <= {command[1] for command in commands(client)}
    assert all(command[-2:] == ["--ledger", ledger.location] for command in commands(client))
    assert not any("--ledger" in command for command in commands(in_airflow(ledger, Airflow("report"))))


def test_a_decisions_page_works_out_the_held_runs_and_the_plan_once(ledger, client, monkeypatch):
    record(ledger, "r0", [BAD], **TASK)
    decide(ledger, "orders")
    holds_of, plan_of = Mock(wraps=query_gates.holds_of), Mock(wraps=mending.plan_of)
    monkeypatch.setattr(query_gates, "holds_of", holds_of)
    monkeypatch.setattr(mending, "plan_of", plan_of)
    assert "Release report" in page(client, decision_path("orders", 1))
    assert (holds_of.call_count, plan_of.call_count) == (1, 1)
