import json

import pytest
from support.main_job import codes, play_main_job, window

from dq_ledger import evaluate_gate, waive

pytestmark = pytest.mark.service


def test_the_main_job(airflow):
    play_main_job(airflow)
    replayed = airflow.cli("dq", "why", "orders", "--decision", "5", "--json")
    assert (replayed.returncode, json.loads(replayed.stdout)["same_as_recorded"]) == (1, True)


def test_an_event_that_the_ledger_does_not_bear_out_never_opens_the_gate(airflow):
    airflow.write("sales", good=True)
    airflow.run("load_sales", "r1")
    assert airflow.gate("use_sales", 1)[0]["publish"] == "success"
    summary = airflow.xcom("load_sales", "r1", "check")
    for count, (change, state) in enumerate(
        [({}, "skipped"), ({"position": 9}, "failed"), ({"run_uid": "x"}, "failed")], 2
    ):
        event = {"asset_id": airflow.asset_id("sales"), "extra": {"airflow.dq.result": summary | change}}
        airflow.api("POST", "assets/events", json=event)
        assert airflow.finish("use_sales", airflow.nth_run("use_sales", count))["require_quality"] == state


def test_an_unfinished_or_dead_mapped_check_closes_the_gate(airflow):
    airflow.write("shards", good=True)
    (airflow.data / "shard0.order").write_text("go")
    (airflow.data / "shard1.order").write_text("wait")
    airflow.trigger("load_shards", "r1")

    # The gate would fail, but the unfinished check will emit, so it skips quietly.
    states, decision = airflow.gate("use_shards", 1)
    assert (codes(decision), decision["action"]) == (["incomplete"], "quiet_skip")
    assert states == {"require_quality": "skipped", "publish": "skipped"}

    (airflow.data / "shard1.order").write_text("die")
    assert airflow.finish("load_shards", "r1") == {"check_shard[0]": "success", "check_shard[1]": "failed"}
    assert airflow.run("use_shards", "by_hand") == {"require_quality": "failed", "publish": "upstream_failed"}
    assert not evaluate_gate("shards", ledger=airflow.ledger).open
    assert (
        "ended without a result: check_shard[1]" in airflow.xcom("use_shards", "by_hand", "require_quality")["message"]
    )

    (airflow.data / "shard1.order").write_text("go")
    airflow.rerun("load_shards", "r1", ["check_shard", 1])
    states, decision = airflow.gate("use_shards", 3)
    assert (states["publish"], window(decision)) == ("success", [("r1", 1)])


def test_clearing_only_the_load_closes_the_gate_until_it_is_checked(airflow):
    airflow.write("stock", good=True)
    airflow.run("load_stock", "r1")
    assert airflow.run("use_stock", "checked")["publish"] == "success"

    airflow.rerun("load_stock", "r1", "load", downstream=False)
    assert airflow.run("use_stock", "rewritten")["publish"] == "skipped"
    assert codes(airflow.xcom("use_stock", "rewritten", "require_quality")) == ["unchecked_update"]

    # A backfill of an old day has not looked at what was rewritten.
    airflow.run("load_stock", "backfill", logical_date="2024-01-01T00:00:00Z")
    assert airflow.rerun("use_stock", "rewritten", "require_quality")["publish"] == "skipped"

    airflow.rerun("load_stock", "r1", "check")
    assert airflow.rerun("use_stock", "rewritten", "require_quality")["publish"] == "success"


def test_lineage_holds_a_consumer_until_its_input_is_rebuilt_from_good_data(airflow):
    def pause_staging(paused):
        airflow.api("PATCH", "dags/build_staging", json={"is_paused": paused})

    airflow.write("raw", good=False)
    airflow.write("mart", good=True)
    airflow.run("build_raw", "bad")
    states, decision = airflow.gate("use_mart", 1)
    [reason] = decision["reasons"]
    assert (states["publish"], decision["window"][0]["score"]) == ("skipped", 1)
    assert (reason["code"], reason["run_id"], reason["path"]) == ("upstream", "bad", ["mart", "staging", "raw"])

    pause_staging(True)
    airflow.write("raw", good=True)
    airflow.run("build_raw", "repaired")
    assert airflow.run("use_mart", "after_repair")["publish"] == "skipped"

    pause_staging(False)
    airflow.run("build_staging", "rebuilt")
    assert airflow.gate("use_mart", 3)[0]["publish"] == "success"

    pause_staging(True)
    airflow.write("raw", good=False)
    airflow.run("build_raw", "later")
    assert airflow.run("use_mart", "after_later")["publish"] == "success"

    # A waiver releases a gate that waits in the triggerer.
    pause_staging(False)
    airflow.run("build_staging", "tainted")
    assert airflow.gate("use_mart", 5)[0]["publish"] == "skipped"
    airflow.trigger("wait_for_mart", "waiting")
    airflow.reach("wait_for_mart", "waiting", "require_quality", "deferred")
    waive("raw", run_id="later", duration="1h", reason="a known repeat", ledger=airflow.ledger)
    assert airflow.finish("wait_for_mart", "waiting")["publish"] == "success"
    waited = airflow.sql("SELECT action FROM gate_decisions WHERE run_id = 'waiting' ORDER BY position")
    assert waited == [("wait",), ("pass",)]
    edges = airflow.sql(
        "SELECT upstream_position, inferred FROM lineage_edges WHERE asset = 'staging' ORDER BY position"
    )
    assert edges == [(2, False), (4, True), (6, True)]


def test_sensors_free_their_worker_and_record_only_changes(airflow):
    airflow.trigger("sense", "waiting")
    for task_id, state in {"deferred": "deferred", "rescheduled": "up_for_reschedule", "landed": "deferred"}.items():
        airflow.reach("sense", "waiting", task_id, state)
    airflow.reach("sense", "waiting", "rescheduled", "scheduled", "queued", "running")
    airflow.reach("sense", "waiting", "rescheduled", "up_for_reschedule")

    airflow.write("late", good=True)
    airflow.reach("sense", "waiting", "landed", "success")
    assert airflow.sql("SELECT task_id, score FROM task_runs WHERE dag_id = 'sense'") == [("landed", 1)]
    airflow.run("load_late", "r1")
    assert set(airflow.finish("sense", "waiting").values()) == {"success"}
    for task_id in ("deferred", "rescheduled"):
        decided = airflow.sql(f"SELECT codes FROM gate_decisions WHERE task_id = '{task_id}' ORDER BY position")
        # A poke may fall while the check is under way.
        assert [row for row in decided if "incomplete" not in row[0]] == [(["no_runs"],), ([],)]


def test_a_wait_that_times_out_fails_without_a_retry(airflow):
    assert airflow.run("give_up", "r1") == {"require_quality": "failed", "publish": "upstream_failed"}
    assert airflow.sql("SELECT action FROM gate_decisions WHERE asset = 'never_checked'") == [("wait",)]


def test_a_partitioned_consumer_is_judged_on_its_own_partition(airflow):
    for count, (region, good) in enumerate({"east": False, "west": True}.items(), 1):
        airflow.write(f"region_{region}", good=good)
        airflow.run("load_region", region, partition_key=region)
        states, decision = airflow.gate("use_region", count)
        assert (decision["policy"]["partition"], states["publish"] == "success") == ([region], good)
    east = airflow.runs("use_region")[0]
    assert airflow.rerun("use_region", east, "require_quality")["publish"] == "skipped"


def test_an_alias_stands_for_the_asset_behind_it(airflow):
    airflow.write("export", good=False)
    airflow.write("digest", good=True)
    airflow.run("load_export", "r1")
    states, decision = airflow.gate("use_export", 1)
    assert (decision["asset"], codes(decision), states["publish"]) == ("export", ["low_score"], "skipped")
    airflow.run("use_export", "by_hand")
    assert airflow.xcom("use_export", "by_hand", "require_quality")["asset"] == "export"
    edges = airflow.sql("SELECT upstream, inferred FROM lineage_edges WHERE asset = 'digest' ORDER BY position")
    assert edges == [("export", False), ("export", True)]


def test_a_pending_or_killed_check_holds_its_asset_and_what_was_built_from_it(airflow):
    def load(run_id, order):
        (airflow.data / "feed.order").write_text(order)
        airflow.trigger("load_feed", run_id)

    for name in ("feed", "summary"):
        airflow.write(name, good=True)
    load("r1", "go")
    airflow.finish("load_feed", "r1")

    load("r2", "wait")
    airflow.finish("summarise", airflow.nth_run("summarise", 2))
    airflow.trigger("use_summary", "waiting")
    airflow.reach("use_summary", "waiting", "require_quality", "deferred")
    [(message,)] = airflow.sql("SELECT message FROM gate_decisions WHERE asset = 'summary'")
    assert "summary <- feed: run r2 has a check that has not finished" in message
    (airflow.data / "feed.order").write_text("go")
    assert airflow.finish("use_summary", "waiting")["publish"] == "success"

    load("r3", "die")
    assert airflow.finish("load_feed", "r3")["check_feed"] == "failed"
    assert airflow.run("use_feed", "after_death")["publish"] == "skipped"
    assert (
        "run r3 has a check that ended without" in airflow.xcom("use_feed", "after_death", "require_quality")["message"]
    )
    (airflow.data / "feed.order").write_text("go")
    airflow.rerun("load_feed", "r3", "check_feed")
    assert airflow.run("use_feed", "after_clearing")["publish"] == "success"


def test_a_build_beside_the_check_of_a_load_without_an_outlet_rests_on_that_check(airflow):
    order = airflow.data / "ticks.order"
    order.write_text("go")
    for name in ("ticks", "bars"):
        airflow.write(name, good=True)
    airflow.run("load_ticks", "good")

    order.write_text("wait")
    airflow.write("ticks", good=False)
    airflow.trigger("load_ticks", "bad")
    airflow.reach("load_ticks", "bad", "check", "running")
    airflow.run("build_bars", "beside")

    # The gate would skip, but it waits for the check, and then goes by its result.
    airflow.trigger("use_bars", "during")
    airflow.reach("use_bars", "during", "require_quality", "running", "deferred")
    order.write_text("go")
    assert airflow.finish("load_ticks", "bad")["check"] == "failed"
    assert airflow.finish("use_bars", "during")["publish"] == "skipped"
    causes = {reason["cause"] for reason in airflow.xcom("use_bars", "during", "require_quality")["reasons"]}
    assert causes == {"blocked", "low_score"}


def test_a_week_of_bad_rows_a_killed_check_and_repairs(airflow):
    rows = {}

    def load(day, ids, order="go"):
        rows[day] = ids
        lines = [f"{each},{name}" for name, its in rows.items() for each in its]
        (airflow.data / "visits.csv").write_text("\n".join(["id,day", *lines, ""]))
        (airflow.data / "visits.order").write_text(order)

    def run(day, ids, order="go"):
        load(day, ids, order)
        return airflow.run("load_visits", day)["check"]

    def held_by(asset, **policy):
        return [(each.kind, each.run_id) for each in evaluate_gate(asset, ledger=airflow.ledger, **policy).reasons]

    # Tuesday's check is killed by SIGKILL. Wednesday's reads Tuesday's rows too, and finds them bad.
    assert (run("monday", [1, 2]), run("tuesday", [3, 3], "die")) == ("success", "failed")
    assert airflow.run("use_visits", "after_the_kill")["publish"] == "skipped"
    assert run("wednesday", [4, 5]) == "success"
    assert held_by("visits") == [("blocked", "tuesday")]
    airflow.write("traffic", good=True)
    airflow.run("build_traffic", "built")

    # Tuesday is repaired by hand. A consumer that starts during Thursday's check waits for it, and publishes.
    load("tuesday", [3, 6])
    load("thursday", [7, 8], "wait")
    airflow.trigger("load_visits", "thursday")
    airflow.until(lambda: ("running", "thursday") in held_by("visits"), "the check to start")
    airflow.trigger("use_visits", "during")
    airflow.reach("use_visits", "during", "require_quality", "running", "deferred")
    (airflow.data / "visits.order").write_text("go")
    assert airflow.finish("use_visits", "during")["publish"] == "success"

    # Clearing the report's check alone rebuilds nothing.
    airflow.rerun("build_traffic", "built", "check")
    assert held_by("traffic", upstream=True) == [("blocked", "tuesday")]
    airflow.rerun("build_traffic", "built", "load")
    assert held_by("traffic", upstream=True) == []
