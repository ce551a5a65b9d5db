"""Chromium on the pages of an S3 ledger, which a proxy serves under a path of its own."""

from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import httpx
import pytest
from support.histories import record, result
from support.s3 import bucket  # noqa: F401
from support.web import browser_page, decide, serving

from dq_ledger.alerts.links import asset_path, dag_run_path

pytestmark = pytest.mark.service
LONG = "warehouse/" + "x" * 90


@contextmanager
def stripping_proxy(upstream):
    """The address of a proxy that sends /quality/PATH on as /PATH, and knows no other."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if not self.path.startswith("/quality/"):
                return self.send_error(404)
            answer = httpx.get(upstream + self.path.removeprefix("/quality"), trust_env=False, timeout=120)
            self.send_response(answer.status_code)
            for name, value in answer.headers.items():
                self.send_header(name, value)
            self.end_headers()
            return self.wfile.write(answer.content)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/quality"
        server.shutdown()


def test_what_matters_is_in_view_and_a_runs_tab_follows_a_clear(bucket, monkeypatch):
    ledger, task = bucket.ledger(), {"asset": LONG, "dag_id": "load", "task_id": "check", "table": "t"}
    options = bucket.options()
    for name, value in [("ACCESS_KEY_ID", options["key"]), ("SECRET_ACCESS_KEY", options["secret"])]:
        monkeypatch.setenv(f"AWS_{name}", value)
    monkeypatch.setenv("AWS_ENDPOINT_URL", bucket.endpoint)
    for number in range(12):
        outcome = result("ids", "fail" if number == 11 else "pass", failing_sql="SELECT 1 FROM t")
        record(ledger, f"r{number}", [outcome], on=number, partition=f"p{number}", try_number=1, **task)
    decide(ledger, LONG)
    with (
        serving("serve", "--ledger", ledger.location, "--prefix", "/quality") as url,
        stripping_proxy(url.removesuffix("/quality")) as proxied,
        browser_page(proxied) as page,
    ):

        def in_view(locator):
            box = locator.bounding_box()
            return box["x"] >= 0 and box["x"] + box["width"] <= page.viewport_size["width"]

        for width in (1280, 390):
            page.set_viewport_size({"width": width, "height": 800})
            page.goto(f"{proxied}/")
            assert in_view(page.get_by_role("link", name="report", exact=True))
            page.get_by_role("link", name=f"{LONG}: ids").click()
            assert page.locator("#sql").inner_text() == "SELECT 1 FROM t" and in_view(page.locator(".plan"))
            page.goto(proxied + asset_path(LONG))
            assert in_view(page.locator(".chart .dot.blocked")) and in_view(page.locator(".grid td.fail"))
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        page.goto(proxied + dag_run_path("load", "r11"))
        assert page.locator(".badge.blocked").is_visible()
        record(ledger, "r11", [result("ids")], on=11, partition="p11", try_number=2, **task)
        page.locator(".badge.pass").wait_for()
