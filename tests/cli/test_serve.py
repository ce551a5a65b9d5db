import socket

import pytest
from support.histories import record
from support.web import browser_page, fill, serving


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--host", "0.0.0.0"], "set DQ_SERVE_TOKEN"),
        (["--host", "dq.example.test"], "give an IP address"),
        (["--token", "short"], "16 or more"),
        (["--allow-host", "*"], "no pattern"),
    ],
)
def test_it_refuses_to_be_open_to_others(dq, monkeypatch, options, message):
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("it began to listen"))
    ran = dq("serve", *options)
    assert ran.status == 2 and message in ran.err


def test_a_port_in_use_is_explained(dq):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        ran = dq("serve", "--port", taken.getsockname()[1])
    assert ran.status == 2 and "give another --port" in ran.err


@pytest.mark.service
def test_from_a_held_consumer_to_the_rule_at_fault_by_keyboard(ledger):
    fill(ledger)
    record(ledger, "r1", asset="s3://bucket/a%2Fb")
    with serving("serve", "--ledger", ledger.location) as url, browser_page(url) as page:
        page.goto(f"{url}/?q=mart")
        for link in ("report", "id_present"):
            page.get_by_role("link", name=link, exact=True).wait_for()
            assert any(
                page.keyboard.press("Tab") or page.locator("a:focus").all_inner_texts() == [link] for _ in range(40)
            )
            page.keyboard.press("Enter")
        page.get_by_role("heading", name="id_present").wait_for()
        assert "reload the day" in page.inner_text("main")
        assert page.locator(".chart circle").is_visible()
        page.goto(url)
        page.get_by_role("link", name="s3://bucket/a%2Fb").click()
        page.get_by_role("heading", name="s3://bucket/a%2Fb").wait_for()
