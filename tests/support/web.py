"""A ledger with something to hide, the addresses of its pages, and a browser."""

import html
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager

from fastapi import routing
from support.histories import build, fail_load, record, result

from dq_ledger import QualityPolicy, waive
from dq_ledger.alerts.links import asset_path, decision_path, rule_path, run_path
from dq_ledger.gates.deciding import assess, record_decision
from dq_ledger.ledger.decisions import Reason
from dq_ledger.ledger.reader import Reader

_QUIET = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update "
    "--disable-sync"
)
# Every page and list that a user who may read no `secret` still has.
OPEN_PATHS = [
    "/",
    "/?status=held",
    "/metrics",
    asset_path("shop/mart"),
    asset_path("shop/raw"),
    run_path("shop/mart", "build_mart", "r1"),
    rule_path("shop/raw", "main", "id_present"),
    decision_path("shop/mart", 1),
    "/dag-run?dag_id=report&run_id=held",
    "/dag-run?dag_id=build_mart&run_id=r1",
    *(f"/api/{name}" for name in ("assets", "runs", "task-runs", "decisions", "rule-history?asset=shop/mart")),
]
SECRET_PATHS = [
    asset_path("secret_table"),
    asset_path("made_in_private"),
    run_path("secret_table", "load_raw", "r1"),
    rule_path("secret_table", "main", "secret_rule"),
    decision_path("shop/mart", 2),
    "/dag-run?dag_id=secret_report&run_id=held",
    *(f"/api/{name}?asset=secret_table" for name in ("assets", "runs", "task-runs", "decisions", "rule-history")),
]


def page(client, path):
    response = client.get(path)
    assert response.status_code == 200, response.text
    return response.text


def words(text):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", text)).split())


def links(text, kind=""):
    return [html.unescape(href) for href in re.findall(r'href="([^"]*)"', text) if href.startswith(f"/{kind}")]


def decide(
    ledger, asset, dag_id="report", from_airflow=(), map_index=None, run_id="held", covers=(), action="skip", **keys
):
    assessment = assess(Reader(ledger), asset, QualityPolicy(**{"min_score": 0.95, **keys}))
    task = {"dag_id": dag_id, "run_id": run_id, "task_id": "gate", "map_index": map_index, "covers": covers}
    action = action if assessment.reasons or from_airflow else "pass"
    return record_decision(ledger, assessment.decision(from_airflow, action=action, **task))


def fill(ledger):
    """shop/mart is built from three bad tables. One is secret, and a secret DAG checks another."""
    missed = result("id_present", "fail", message="3 ids are missing", owner="ingest", response="reload the day")
    record(ledger, "r1", [missed, result("amount_ok")], asset="shop/raw", dag_id="load_raw", task_id="check")
    secrets = [result("secret_rule", "fail"), result("secret_waived", "fail")]
    record(ledger, "r1", secrets, asset="secret_table", dag_id="load_raw", task_id="other")
    record(ledger, "r1", [result("secret_too", "fail")], asset="made_in_private", dag_id="secret_load")
    waive("secret_table", rule="secret_waived", duration="1d", reason="secret reason", ledger=ledger)
    fail_load(ledger, "r9", asset="shop/raw", dag_id="secret_copy")
    waive("shop/raw", run_id="r9", dag_id="secret_copy", duration="1d", reason="harmless", ledger=ledger)
    build(ledger, "shop/mart", "r1", ["shop/raw", "secret_table", "made_in_private"], dag_id="build_mart")
    update = Reason(code="unchecked_update", asset="shop/mart", message="secret_load updated it", dag_id="secret_load")
    names = {"ignore": ["secret_ignored"], "allow_updates_from": ["secret_writer"]}
    decide(ledger, "shop/mart", from_airflow=[update], upstream=True, **names)
    decide(ledger, "shop/mart", "secret_report", upstream=True)
    assert "secret_table" in decide(ledger, "cecret_table").message


def all_paths(app):
    """A path of each route. The FastAPI of Airflow 3.3 keeps them in one list, and later ones in a tree."""
    routes = getattr(routing, "iter_route_contexts", iter)(app.routes)
    return [route.path.replace("{name}", "style.css") for route in routes]


def assert_nothing_secret(client):
    """As the user who may read no `secret`. The client's paths start at the app's root."""
    for path in OPEN_PATHS:
        response = client.get(path)
        assert response.status_code == 200, path
        assert "secret" not in response.text and "made_in_private" not in response.text, path
    for path in SECRET_PATHS:
        assert client.get(path).status_code == 404, path
    assert client.get(asset_path("secret_table")).text == client.get(asset_path("absent")).text
    for path in links(client.get("/").text.replace("/dq/", "/"), "fault"):
        fault = client.get(path).text
        assert "Repair the rows" in fault and "secret" not in fault and "made_in_private" not in fault
    why = client.get(decision_path("shop/mart", 1)).text
    assert "3 ids are missing" in why and "that you may not read" in why


@contextmanager
def serving(*arguments):
    """The address at which that `dq` command serves."""
    program = [sys.executable, "-c", "from dq_ledger.cli.app import main; main()", *map(str, arguments), "--port", "0"]
    with subprocess.Popen(program, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield next(line for line in process.stdout if line.startswith("Serving")).split()[2].rstrip("/")
        finally:
            process.send_signal(2)
            assert process.wait(60) == 0


@contextmanager
def browser_page(origin):
    """A page in Chromium. It fails the test if it reaches beyond the origin, or breaks the security policy."""
    from playwright.sync_api import sync_playwright

    assert shutil.which("chromium"), "install Chromium: apt-get install chromium"
    faults = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_QUIET.split())
        page = browser.new_page(viewport={"width": 1500, "height": 900})
        page.set_default_timeout(120_000)
        page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
        page.route(
            lambda url: not url.startswith(origin), lambda route: (faults.append(route.request.url), route.abort())
        )
        yield page
        browser.close()
    assert faults == []
