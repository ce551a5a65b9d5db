"""A real API server, scheduler and browser, under an auth manager that looks at an asset's id, name and URI."""

import json
import os
import socket
from contextlib import closing, contextmanager
from threading import Thread
from urllib.parse import quote, urljoin

import httpx
import pytest
from support.histories import record
from support.web import SECRET_PATHS, all_paths, assert_nothing_secret, browser_page, fill

from dq_ledger import Ledger
from dq_ledger.alerts.links import asset_path, decision_path
from dq_ledger.web.app import create_app
from examples.demo.local_airflow import LocalAirflow

pytestmark = pytest.mark.service

MANAGER = """
from airflow.api_fastapi.auth.managers.simple.simple_auth_manager import SimpleAuthManager
from airflow.utils.session import create_session


class NoSecrets(SimpleAuthManager):
    def is_authorized_dag(self, *, user, details=None, **rest):
        return user.username == "admin" or "secret" not in ((details and details.id) or "")

    def filter_authorized_dag_ids(self, *, dag_ids, user, **rest):
        return {dag_id for dag_id in dag_ids if user.username == "admin" or "secret" not in dag_id}

    def is_authorized_asset(self, *, user, details=None, **rest):
        from airflow.models.asset import AssetModel

        if user.username == "admin" or not details:
            return True
        with create_session(scoped=False) as session:
            stored = details.id and session.get(AssetModel, int(details.id))
            assert not stored or (details.name, details.uri) == (stored.name, stored.uri)
        return "secret" not in (details.name or "")
"""
DAGS = """
from pathlib import Path
from airflow.sdk import DAG, Asset, task
from dq_ledger import DQCheckOperator, DQMetricsOperator, require_quality

orders = Asset("shop/orders")
with DAG("load_orders"):
    rules = [{"name": "email_present", "column": "email", "check": "not_null", "severity": "warn"}]
    DQCheckOperator(task_id="check", asset=orders, rules=rules, data_path=str(Path(__file__).with_name("orders.csv")))
with DAG("revenue", schedule=orders):
    require_quality(orders, min_score=0.95, task_id="gate") >> task(lambda: None, task_id="publish")()
with DAG("metrics"):
    DQMetricsOperator(task_id="send")
with DAG("secret_load"):
    task(lambda: None, task_id="load", outlets=[Asset("secret_table"), Asset("made_in_private")])()
"""


@pytest.fixture(scope="module")
def statsd():
    """The port of a StatsD server, and the lines of ours that it has got."""
    lines = []
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))

        def listen():
            while True:
                lines.extend(server.recv(65536).decode().splitlines())

        Thread(target=listen, daemon=True).start()
        yield server.getsockname()[1], lines


@pytest.fixture(scope="module")
def airflow(tmp_path_factory, statsd):
    folder = tmp_path_factory.mktemp("web")
    (folder / "dags").mkdir()
    (folder / "dags/shop.py").write_text(DAGS)
    (folder / "dags/orders.csv").write_text("id,email\n1,a@example.com\n2,\n")
    (folder / "no_secrets.py").write_text(MANAGER)
    ledger = Ledger(folder / "ledger")
    fill(ledger)
    record(ledger, "r1", asset="of_nobody")
    env = {
        "AIRFLOW__DQ__RESULTS_PATH": ledger.location,
        "AIRFLOW__CORE__AUTH_MANAGER": "no_secrets.NoSecrets",
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": "admin:admin,guest:viewer",
        "AIRFLOW__METRICS__STATSD_ON": "True",
        "AIRFLOW__METRICS__STATSD_HOST": "127.0.0.1",
        "AIRFLOW__METRICS__STATSD_PORT": str(statsd[0]),
        "AIRFLOW__METRICS__METRICS_ALLOW_LIST": "^dq",
        "PYTHONPATH": os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")])),
    }
    with LocalAirflow(folder / "home", folder / "dags", env) as running:
        running.await_dags("load_orders", "revenue", "secret_load", "metrics")
        yield running


@contextmanager
def client_of(airflow, user=None):
    client = httpx.Client(base_url=f"{airflow.url}/dq", trust_env=False, timeout=120)
    if user:
        login = {"username": user, "password": json.loads((airflow.home / "passwords.json").read_text())[user]}
        token = client.post(f"{airflow.url}/auth/token", json=login).json()["access_token"]
        client.headers["Authorization"] = f"Bearer {token}"
    with closing(client):
        yield client


def test_no_route_is_open_without_a_login(airflow):
    paths = all_paths(create_app(None, lambda: None))
    with client_of(airflow) as stranger, client_of(airflow, "admin") as admin:
        for path in paths:
            assert stranger.get(path).status_code == 401, path
            assert stranger.get(path, headers={"Authorization": "Bearer wrong"}).status_code == 403, path
        assert [stranger.get(path).status_code for path in ("/docs", "/redoc", "/openapi.json")] == [404] * 3
        assert admin.get("/api/openapi.json").json()["servers"] == [{"url": "/dq"}]


def test_a_user_sees_nothing_of_what_they_may_not_read(airflow):
    with client_of(airflow, "guest") as guest, client_of(airflow, "admin") as admin:
        assert_nothing_secret(guest)
        assert [admin.get(path).status_code for path in SECRET_PATHS] == [200] * len(SECRET_PATHS)
        # Neither Airflow nor any DAG knows it, so it is for those who may read everything.
        assert [user.get(asset_path("of_nobody")).status_code for user in (guest, admin)] == [404, 200]


def test_from_an_alert_and_from_a_held_run_to_the_rule_at_fault(airflow, statsd, tmp_path):
    airflow.trigger("load_orders", "monday")
    held = airflow.nth_run("revenue", 1)
    assert airflow.finish("revenue", held)["publish"] == "skipped"
    assert "airflow.dq.open_faults.shop_orders:0|g" in statsd[1]
    assert any(line.startswith("airflow.dq.score.shop_orders:0") for line in statsd[1])
    airflow.trigger("metrics", "now")
    assert airflow.finish("metrics", "now") == {"send": "success"}
    assert {"airflow.dq.held_consumers.shop_orders:1|g", "airflow.dq.open_faults.shop_raw:1|g"} <= set(statsd[1])
    with browser_page(airflow.url) as page:
        page.goto(f"{airflow.url}/dq{decision_path('shop/orders', 1)}")
        page.locator("input[name=username]").fill("admin")
        page.locator("input[name=password]").fill(airflow.password)
        page.keyboard.press("Enter")
        page.get_by_role("link", name="email_present").click()
        page.get_by_role("heading", name="email_present").wait_for()

        page.emulate_media(color_scheme="dark")
        page.go_back()
        page.get_by_role("link", name="Open that run in Airflow").click()
        page.locator("a[href$='run-quality']").click()
        frame = page.frame_locator("iframe")
        frame.get_by_role("link", name="email_present").wait_for()
        page.screenshot(path=tmp_path / "tab.png")
        frame.get_by_role("link", name="email_present").click()
        frame.get_by_role("heading", name="email_present").wait_for()
        assert frame.locator("html").get_attribute("data-theme") == "dark"

        page.emulate_media(color_scheme="light")
        frame.locator("html[data-theme=light]").wait_for()
        page.locator("a[href$='/plugin/quality']").click()
        frame.get_by_role("link", name="shop/orders").first.click()
        frame.get_by_role("heading", name="shop/orders").wait_for()
        page.screenshot(path=tmp_path / "navigation.png")

        [asset] = airflow.api("GET", "assets?name_pattern=shop/orders")["assets"]
        page.goto(f"{airflow.url}/assets/{asset['id']}")
        page.locator("a[href$='asset-quality']").click()
        frame.get_by_role("link", name="Open in Airflow").first.click()
        page.wait_for_url("**/dags/revenue/runs/*/tasks/gate")
        page.locator("a[href$='task-quality']").wait_for()

        for task in (f"revenue/runs/{quote(held)}/tasks/gate", "load_orders/runs/monday/tasks/check"):
            page.goto(f"{airflow.url}/dags/{task}/details")
            address = page.get_by_role("link", name="Data quality").get_attribute("href")
            page.locator("a[href$='task-quality']").click()
            frame.get_by_role("link", name="email_present").wait_for()
            page.goto(urljoin(airflow.url, address))
            page.get_by_role("link", name="email_present").wait_for()
