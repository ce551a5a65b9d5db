"""The main job's story under a real scheduler, which is told on each kind of store."""

DOWNSTREAM = ("publish", "all_done", "none_failed", "mapped[0]", "mapped[1]")


def codes(decision):
    return [reason["code"] for reason in decision["reasons"]]


def window(decision):
    return [(run["run_id"], run["score"]) for run in decision["window"]]


def play_main_job(airflow):
    airflow.write("orders", good=True)
    assert airflow.run("load_orders", "r1") == {"check": "success"}
    states, decision = airflow.gate("revenue", 1)
    assert set(states.values()) == {"success"}
    [event] = airflow.events("orders")
    summary = event["extra"]["airflow.dq.result"]
    assert (summary["score"], summary["position"], summary["ledger"]) == (1, 2, airflow.ledger.location)
    assert summary == airflow.xcom("load_orders", "r1", "check")
    assert event["extra"]["airflow.dq.facets"]

    # A blocked check emits no event, and still counts in the next window.
    airflow.write("orders", good=False)
    assert airflow.run("load_orders", "r2") == {"check": "failed"}
    assert len(airflow.events("orders")) == 1
    airflow.write("orders", good=True)
    airflow.run("load_orders", "r3")
    states, decision = airflow.gate("revenue", 2)
    assert (window(decision), codes(decision)) == ([("r1", 1), ("r2", 0.5), ("r3", 1)], ["low_score"])

    # The closed gate skipped everything downstream, whatever its trigger rule, and emitted nothing itself.
    assert states == dict.fromkeys(("require_quality", *DOWNSTREAM), "skipped")
    assert len(airflow.events("let_through")) == 1
    held = airflow.runs("revenue")[1]
    assert airflow.rerun("revenue", held, "publish", downstream=False)["publish"] == "skipped"

    # A cleared retry supersedes the blocked attempt, and the run keeps its place.
    assert airflow.rerun("load_orders", "r2", "check") == {"check": "success"}
    states, decision = airflow.gate("revenue", 3)
    assert (window(decision), states["publish"]) == ([("r1", 1), ("r2", 1), ("r3", 1)], "success")
    attempts = (
        "SELECT status, superseded FROM rule_history WHERE run_id = 'r2' AND rule = 'id_unique' ORDER BY position"
    )
    assert airflow.sql(attempts) == [("fail", True), ("pass", False)]

    # Clearing the gate releases the run that it held.
    assert set(airflow.rerun("revenue", held, "require_quality").values()) == {"success"}

    # An update that no check has seen closes the gate.
    airflow.api("POST", "assets/events", json={"asset_id": airflow.asset_id("orders")})
    states, decision = airflow.gate("revenue", 4)
    assert (codes(decision), states["publish"]) == (["unchecked_update"], "skipped")

    # A run by hand has no events, and is judged from the ledger.
    airflow.write("orders", good=False)
    airflow.run("load_orders", "r4")
    assert airflow.run("revenue", "by_hand")["publish"] == "skipped"
    assert codes(airflow.xcom("revenue", "by_hand", "require_quality")) == ["blocked", "low_score"]

    recorded = airflow.sql("SELECT open FROM gate_decisions WHERE asset = 'orders' ORDER BY position")
    assert recorded == [(True,), (False,), (True,), (True,), (False,), (False,)]
