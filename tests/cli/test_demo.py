import html
import re
from pathlib import Path

import duckdb
import httpx
from fastapi.testclient import TestClient
from support.views import column, query
from support.web import links, page, serving, words

from dq_ledger.ledger.profiles import newest_profile
from dq_ledger.query.connection import Views
from dq_ledger.web.standalone import standalone_app


def test_it_tells_an_incident_from_the_first_page_to_sql_that_runs_and_a_plan(dq, ledger):
    assert dq("demo", "--days", 7, "--keep", ledger.location).status == 0
    statuses = dict(query(ledger, "SELECT asset, status FROM asset_status"))
    assert (len(statuses), statuses["raw/weather"], statuses["mart/delays"]) == (5, "blocked", "tainted")
    client = TestClient(standalone_app(Views(ledger)), base_url="http://127.0.0.1")
    first = page(client, "/")
    assert "Holds delay_report (1 run). Taints mart/delays, staging/departures." in words(first)
    fault = page(client, links(first, "fault")[0])
    rows = duckdb.connect().sql(html.unescape(re.search(r'id="sql">(.*?)</pre>', fault, re.S)[1]))
    assert rows.aggregate("list(DISTINCT origin), min(temp) > 250").fetchall() == [(["JFK"], True)]
    steps = (
        "Repair .* Check run 2013-12-31 .* Rebuild staging/departures .* Rebuild mart/delays .* Release delay_report"
    )
    assert re.search(steps, words(fault))
    assert "2013-12-31 ◆ tainted 2013-12-30 ✓ pass" in words(page(client, "/assets/mart/delays"))
    assert dq("verify").status == 0
    assert column(ledger, "SELECT rule FROM waivers WHERE active") == ["tail_known"]
    assert newest_profile(ledger, "raw/flights").profile.rows == 776
    again = dq("demo", "--keep", ledger.location)
    assert again.status == 2 and "not an empty folder" in again.err


def test_it_serves_its_own_ledger_and_leaves_nothing_behind(ledger, monkeypatch, tmp_path):
    monkeypatch.setenv("DQ_LEDGER", ledger.location)
    for variable in ("TMPDIR", "XDG_CACHE_HOME"):
        monkeypatch.setenv(variable, str(tmp_path))
    with serving("demo", "--days", 7) as url:
        assert httpx.get(f"{url}/api/assets", trust_env=False, timeout=60).json()["total"] == 5
    assert list(Path(tmp_path).iterdir()) == []
