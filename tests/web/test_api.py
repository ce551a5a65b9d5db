from support.histories import record, result
from support.web import decide


def test_lists_are_paged_newest_first(client, ledger):
    for number in range(5):
        record(ledger, f"r{number}", [result("a", observed=float("inf")), result("b", "fail")], on=number)
    decide(ledger, "orders")
    second = client.get("/api/runs?limit=2&offset=2").json()
    assert ([run["run_id"] for run in second["items"]], second["total"]) == (["r2", "r1"], 5)
    assert client.get("/api/task-runs?run_id=r3").json()["items"][0]["position"] == 4
    [asset] = client.get("/api/assets").json()["items"]
    assert (asset["asset"], asset["status"], asset["score"]) == ("orders", "blocked", 0.5)
    passes = client.get("/api/rule-history?asset=orders&status=pass").json()
    assert (passes["total"], passes["items"][0]["observed"]) == (5, None)
    assert client.get("/api/decisions?open=false").json()["items"][0]["reasons"][0]["faults"][0]["rule"] == "b"
    assert client.get("/api/decisions?open=true").json()["items"] == []


def test_it_takes_no_sql_and_no_writes_and_describes_itself(client, ledger):
    record(ledger, "r")
    assert client.get("/api/runs", params={"run_id": "' OR true --"}).json()["total"] == 0
    assert "limit" in client.get("/api/runs?limit=5000").json()["detail"]
    assert client.post("/api/runs").status_code == 405
    paths = client.get("/api/openapi.json").json()["paths"]
    lists = ("assets", "runs", "task-runs", "rule-history", "decisions")
    assert {path: list(methods) for path, methods in paths.items()} == {f"/api/{name}": ["get"] for name in lists}


def test_a_misspelt_filter_is_refused_rather_than_read_as_good_news(client, ledger):
    record(ledger, "r")
    for query in ("rule-history?asset=orders&status=failed", "assets?status=bad", "runs?assett=orders"):
        assert client.get(f"/api/{query}").status_code == 422
    assert client.get("/api/assets?status=blockd").json()["detail"].startswith("status: ")
