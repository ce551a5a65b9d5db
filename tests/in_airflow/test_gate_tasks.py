import shutil
from pathlib import Path

import pytest
from airflow import sdk
from airflow.sdk import DAG, Asset
from support.dag_runs import airflow  # noqa: F401
from support.damage import file_of
from support.histories import fail_load, record, results

from dq_ledger import PolicyError, QualityPolicy, require_quality
from dq_ledger.airflow import callbacks, gate_task
from dq_ledger.ledger.decisions import DECISIONS
from dq_ledger.ledger.runs import RUNS, Wiring

DAILY = "sdk.CronTriggerTimetable('0 6 * * *', timezone='UTC')"
ROLLUP = "sdk.RollupMapper(upstream_mapper=sdk.StartOfDayMapper(), window=sdk.DayWindow())"
SINCE_3_4 = pytest.mark.skipif(not hasattr(sdk, "LoopDecision"), reason="needs Airflow 3.4")


def consumer(airflow, gate):
    airflow.define(f"""
        @task
        def work():
            pass

        with DAG("d"):
            {gate} >> work.override(task_id="publish")() >> work.override(task_id="tidy")().as_teardown()
    """)


@pytest.mark.parametrize(
    ("on_block", "gate", "publish"),
    [("skip", "skipped", "skipped"), ("fail", "failed", "upstream_failed"), ("warn", "success", "success")],
)
def test_on_block_comes_from_the_setting_and_each_decision_is_recorded(airflow, monkeypatch, on_block, gate, publish):
    monkeypatch.setenv("AIRFLOW__DQ__ON_BLOCK", on_block)
    record(airflow.ledger, "r1", results(failed=2))
    consumer(airflow, "require_quality('orders', min_score=0.95)")
    assert airflow.run("d") == {"require_quality": gate, "publish": publish, "tidy": "success"}
    assert airflow.sql("SELECT open, action, dag_id FROM gate_decisions") == [(False, on_block, "d")]


def test_one_gate_covers_several_assets(airflow):
    record(airflow.ledger, "r1")
    record(airflow.ledger, "r1", results(failed=2), asset="stock")
    consumer(airflow, "require_quality([Asset('orders'), Asset('stock')], min_score=0.95)")
    assert airflow.run("d")["publish"] == "skipped"
    assert airflow.sql("SELECT asset, open FROM gate_decisions ORDER BY asset") == [("orders", True), ("stock", False)]


def test_a_fault_that_is_closed_while_the_gate_asks_airflow_does_not_cost_the_run(airflow, monkeypatch):
    def with_airflow(*arguments, ask=gate_task.with_airflow):
        monkeypatch.setattr(gate_task, "with_airflow", ask)
        record(airflow.ledger, "r1")
        return ask(*arguments)

    record(airflow.ledger, "r1", results(blocking=1))
    monkeypatch.setattr(gate_task, "with_airflow", with_airflow)
    consumer(airflow, "require_quality('orders')")
    assert airflow.run("d")["publish"] == "success"
    assert airflow.sql("SELECT open FROM gate_decisions") == [(True,)]


def test_the_partition_may_be_a_template(airflow):
    record(airflow.ledger, "r1", partition="2024-01-05")
    consumer(airflow, "require_quality('orders', min_score=1, partition='{{ ds }}')")
    assert [airflow.run("d", day)["publish"] for day in ("2024-01-05", "2024-01-06")] == ["success", "skipped"]


def test_a_ledger_that_cannot_be_read_fails_the_gate_even_if_it_only_warns(airflow, tmp_path):
    record(airflow.ledger, "r1")
    next((tmp_path / "ledger" / "runs").rglob("*.jsonl")).write_text("{}")
    consumer(airflow, "require_quality('orders', min_score=0.95, on_block='warn')")
    assert airflow.run("d")["require_quality"] == "failed"


@pytest.mark.parametrize("names", ["['east', 'west']", "task(lambda: ['east', 'west'], task_id='names')()"])
def test_in_a_mapped_group_each_gate_holds_its_own_branch(airflow, names):
    record(airflow.ledger, "r1", partition="east")
    airflow.define(f"""
        @task(trigger_rule="all_done")
        def work():
            pass

        @task_group
        def region(name):
            require_quality("orders", min_score=1, partition=name) >> work() >> work()

        with DAG("d"):
            region.expand(name={names})
    """)
    states = airflow.run("d")
    assert {state for name, state in states.items() if name.endswith("[0]")} == {"success"}
    assert {state for name, state in states.items() if name.endswith("[1]")} == {"skipped"}


def test_a_gate_after_a_check_in_the_same_dag_does_not_wait_for_checks_that_it_holds(airflow):
    airflow.define("""
        def check(task_id):
            rules = [{"column": "id", "check": "unique"}]
            return DQCheckOperator(task_id=task_id, asset="orders", conn_id="warehouse", table="orders", rules=rules)

        with DAG("d"):
            check("before") >> require_quality("orders", min_score=1) >> check("after")
    """)
    assert set(airflow.run("d").values()) == {"success"}


def test_updates_from_an_exempt_dag_leave_the_gate_open(airflow):
    record(airflow.ledger, "r1")
    airflow.define("""
        @task(outlets=[Asset("orders")])
        def vacuum():
            pass

        with DAG("tidy"):
            vacuum()

        with DAG("d"):
            require_quality(Asset("orders"), min_score=1, task_id="strict")
            require_quality(Asset("orders"), min_score=1, task_id="lenient", allow_updates_from=["tidy"])
    """)
    airflow.run("tidy")
    assert airflow.run("d") == {"strict": "skipped", "lenient": "success"}


def test_many_exempt_updates_do_not_hide_an_unchecked_one(airflow, monkeypatch):
    monkeypatch.setattr(gate_task, "_EVENTS_READ", 1)
    record(airflow.ledger, "r1")
    airflow.define("""
        @task(outlets=[Asset("orders")])
        def write():
            pass

        with DAG("patch"):
            write()

        with DAG("tidy"):
            write() >> write()

        with DAG("d"):
            require_quality(Asset("orders"), min_score=1, allow_updates_from=["tidy"])
    """)
    assert [airflow.run(name) for name in ("patch", "tidy", "d")][-1] == {"require_quality": "skipped"}


@pytest.mark.parametrize(
    ("schedule", "action"),
    [
        ("Asset('orders')", "quiet_skip"),
        ("Asset.ref(name='orders') | Asset('stock')", "quiet_skip"),
        ("[Asset('orders'), Asset('stock')]", "fail"),
        ("sdk.PartitionedAssetTimetable(assets=Asset('orders'))", "quiet_skip"),
        pytest.param(
            f"sdk.PartitionedAssetTimetable(assets=Asset('orders'), default_partition_mapper={ROLLUP})",
            "fail",
            marks=pytest.mark.skipif(not hasattr(sdk, "RollupMapper"), reason="needs Airflow 3.3"),
        ),
        pytest.param(f"sdk.AssetAndTimeSchedule(assets=Asset('orders'), timetable={DAILY})", "fail", marks=SINCE_3_4),
    ],
)
def test_a_skip_is_quiet_only_if_the_coming_event_brings_another_run(airflow, monkeypatch, schedule, action):
    monkeypatch.setattr(gate_task, "event_is_coming", lambda *_: True)
    record(airflow.ledger, "r1")
    airflow.define(f"""
        from airflow import sdk

        with DAG("load"):
            task(lambda: None, task_id="write", outlets=[Asset("orders")])()

        with DAG("d", schedule={schedule}):
            require_quality(Asset("orders"), min_score=1, on_block="fail")
    """)
    airflow.run("load")
    airflow.run("d")
    assert airflow.sql("SELECT action FROM gate_decisions") == [(action,)]


def test_a_poking_sensor_records_one_decision_while_nothing_changes(airflow):
    record(airflow.ledger, "r1", results(failed=2))
    consumer(airflow, "DataQualitySensor(task_id='s', asset='orders', min_score=0.95, poke_interval=0.05, timeout=0.4)")
    assert airflow.run("d")["s"] == "failed"
    record(airflow.ledger, "r2")
    assert airflow.run("d", "2024-01-06")["publish"] == "success"
    assert airflow.sql("SELECT action FROM gate_decisions ORDER BY position") == [("wait",), ("pass",)]


def test_a_sensor_on_rules_records_only_the_attempt_that_passes(airflow, tmp_path):
    rules, path = [{"column": "id", "check": "unique"}], str(tmp_path / "in.csv")
    consumer(airflow, f"DataQualitySensor(task_id='s', rules={rules}, data_path={path!r}, poke_interval=0, timeout=0)")
    states = []
    for day, content in enumerate((None, "id\n1\n1\n", "id\n1\n2\n"), 1):
        if content:
            (tmp_path / "in.csv").write_text(content)
        states.append(airflow.run("d", f"2024-01-0{day}")["s"])
    assert (states, airflow.sql("SELECT score FROM task_runs")) == (["failed", "failed", "success"], [(1,)])


def test_gates_in_one_dag_get_their_own_ids_and_show_their_asset_as_an_inlet():
    policy = QualityPolicy(min_score=0.9, last=3)
    with DAG("d"):
        first, second = require_quality(Asset("a"), policy), require_quality(Asset("b"), policy=policy, last=5)
    assert (first.task_id, second.task_id, first.inlets) == ("require_quality", "require_quality__1", [Asset("a")])
    assert (first.policy.last, second.policy.last, second.policy.min_score) == (3, 5, 0.9)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"reads": "yesterday"}, "not a value for reads"),
        ({"min_score": 95}, "min_score"),
        ({"min_score": 1, "on_block": "hold"}, "must be 'skip', 'fail', 'wait' or 'warn'"),
    ],
)
def test_a_wrong_gate_is_refused_when_the_dag_is_parsed(arguments, message):
    with DAG("d"), pytest.raises(PolicyError, match=message):
        require_quality("orders", **arguments)


def test_each_instance_of_a_waiting_mapped_gate_has_its_own_decision(airflow):
    airflow.define("""
        @task_group
        def region(name):
            DataQualitySensor(task_id="s", asset="orders", min_score=1, partition=name, poke_interval=0, timeout=0)

        with DAG("d"):
            region.expand(name=["east", "west"])
    """)
    airflow.run("d")
    chain = airflow.ledger.chain(DECISIONS, "orders")
    decisions = chain.read(range(1, chain.last_position() + 1))
    assert sorted((each.map_index, *each.policy["partition"]) for each in decisions) == [(0, "east"), (1, "west")]


def test_a_run_that_airflow_knows_of_and_the_ledger_has_lost_fails_the_gate(airflow):
    airflow.define("""
        with DAG("load"):
            DQCheckOperator(
                task_id="check", asset=Asset("orders"), conn_id="warehouse", table="orders", fail_on="never",
                partition_clause="day = '{{ ds }}'", rules=[{"column": "email", "check": "not_null"}],
            )

        with DAG("d"):
            require_quality(Asset("orders"), min_score=1)
    """)
    airflow.run("load", "2024-01-07")
    airflow.run("load", "2024-01-08")
    file_of(airflow.ledger, 3).unlink(), file_of(airflow.ledger, 4).unlink()
    shutil.rmtree(Path(airflow.ledger.location, "run_starts"))
    assert airflow.run("d") == {"require_quality": "failed"}
    airflow.run("load", "2024-01-07")
    assert airflow.run("d") == {"require_quality": "success"}


@pytest.mark.parametrize(
    ("late", "message"),
    [
        ("def late(): pass", None),
        ("def late(): raise AirflowSkipException", None),
        ("def late(): raise ValueError", "has a check that ended without a result"),
    ],
)
def test_a_lineage_gate_needs_a_result_from_the_check_of_a_load_that_was_built_from(airflow, dq, late, message):
    airflow.define(f"""
        from airflow.sdk.exceptions import AirflowSkipException

        {late}

        def check(asset, **more):
            rules = [{{"column": "id", "check": "unique"}}]
            return DQCheckOperator(
                task_id="check_" + asset, asset=asset, conn_id="warehouse", table="orders", rules=rules, **more
            )

        def gate(task_id, **keys):
            return require_quality("mart", task_id=task_id, min_score=1, upstream=True, trigger_rule="all_done", **keys)

        with DAG("d"):
            gates = [gate("after"), gate("ignoring", ignore=["raw"])]
            check("mart", upstream=["raw"]) >> task(late)() >> check("raw") >> gates
    """)
    wiring = Wiring(checks={"check_raw": False})
    record(airflow.ledger, "yesterday", asset="raw", dag_id="d", task_id="check_raw", wiring=wiring, on=0)
    states = airflow.run("d")
    assert (states["after"], states["ignoring"]) == ("skipped" if message else "success", "success")
    if message:
        position = airflow.xcom("after")["position"]
        assert message in dq("why", "mart", "--decision", position).out


@SINCE_3_4
@pytest.mark.parametrize(
    ("first", "second", "gate"),
    [("day = '2024-01-08'", "day = '2024-01-07'", "skipped"), ("id > 0", "id > 0", "success")],
    ids=["other rows", "the same rows, mended"],
)
def test_a_pass_of_a_loop_supersedes_only_a_check_of_the_same_rows(airflow, first, second, gate):
    airflow.define(f"""
        import sqlite3

        @task
        def mend():
            with sqlite3.connect({str(airflow.warehouse)!r}) as database:
                database.execute("UPDATE orders SET email = 'f@example.com' WHERE email IS NULL AND {first == second}")

        @task_group
        def page():
            DQCheckOperator(
                task_id="check", asset="orders", conn_id="warehouse", table="orders", fail_on="never",
                partition_clause="{{% if loop.index == 1 %}}{first}{{% else %}}{second}{{% endif %}}",
                rules=[{{"column": "email", "check": "not_null"}}],
            ) >> mend()

        with DAG("d"):
            page.loop(max_iterations=2) >> require_quality("orders", min_score=1)
    """)
    assert airflow.run("d")["require_quality"] == gate
    assert airflow.sql("SELECT score FROM task_runs ORDER BY position") == [(0,), (1,)]


def test_a_check_that_failed_on_an_earlier_slice_than_its_last_did_not_die(airflow, dq):
    airflow.define("""
        with DAG("load"):
            rules = [{"name": "late", "check": "expression", "sql": "day <> '2024-01-07'"}]
            DQCheckOperator(task_id="check", asset="orders", conn_id="warehouse", table="orders", rules=rules, by="day")

        with DAG("d"):
            require_quality("orders")
    """)
    assert airflow.run("load", "2024-01-09") == {"check": "failed"}
    assert airflow.sql("SELECT blocked FROM task_runs ORDER BY position")[-2:] == [(True,), (False,)]
    assert airflow.run("d") == {"require_quality": "skipped"}
    assert airflow.sql("SELECT codes FROM gate_decisions") == [(["blocked"],)]
    dq("waive", "orders", "--rule", "late", "--for", "1d", "--reason", "known")
    assert airflow.run("d") == {"require_quality": "success"}


@pytest.mark.parametrize("operator", ["DQCheckOperator(**keys)", "DQCheckOperator.partial(**keys).expand(reader=[{}])"])
def test_a_check_that_died_without_a_trace_closes_the_gate_until_the_next_run(airflow, monkeypatch, operator):
    monkeypatch.setattr(callbacks, "_mark_dead_check", lambda context: None)  # As when its process is killed.
    airflow.define(f"""
        keys = dict(task_id="check", asset="orders", conn_id="warehouse", table="orders", ruleset="rules.yaml")
        with DAG("load"):
            {operator}

        with DAG("d"):
            require_quality("orders", min_score=1)
    """)
    states = []
    for day, check in enumerate(("unique", "uniqe", "unique"), 1):
        (airflow.folder / "rules.yaml").write_text(f"rules: [{{column: id, check: {check}}}]")
        airflow.run("load", f"2024-01-0{day}")
        states.append(airflow.run("d")["require_quality"])
    assert states == ["success", "skipped", "success"]
    assert airflow.ledger.chain(RUNS, "orders").last_position() == 4


@pytest.mark.parametrize("overtaken", [False, True])
def test_a_dead_check_of_a_current_run_is_told_once_whatever_has_run_since(airflow, monkeypatch, overtaken):
    check = {"dag_id": "load", "task_id": "check", "wiring": Wiring(checks={"check": True})}
    record(airflow.ledger, "r1", partition="us", map_index=0, on=2, **check)
    record(airflow.ledger, "r1", ruleset="weekly", dag_id="load", task_id="weekly", on=2, wiring=check["wiring"])
    fail_load(airflow.ledger, "r1", task_id="check", partition="eu", map_index=1, in_check=True)
    if overtaken:
        record(airflow.ledger, "r2", partition="us", map_index=0, on=3, **check)
    states = {"r1": {0: "success", 1: "failed"}, "r2": {0: "success"}}
    monkeypatch.setattr(
        gate_task, "task_states", lambda ti, run, task_id: states[run.run_id] if task_id == "check" else {}
    )
    airflow.define("""
        with DAG("d"):
            require_quality("orders", min_score=1)
    """)
    airflow.run("d")
    assert [(each["code"], each["run_id"]) for each in airflow.xcom("require_quality")["reasons"]] == [
        ("incomplete", "r1")
    ]


@pytest.mark.parametrize("schedule", ["[Asset('raw'), Asset('stock')]", "Asset('raw') | Asset.ref(uri='x://unknown')"])
def test_a_build_that_is_started_by_hand_reads_the_assets_of_its_schedule(airflow, schedule):
    record(airflow.ledger, "r1", asset="stock")
    record(airflow.ledger, "r1", results(blocking=1), asset="raw")
    airflow.define(f"""
        with DAG("d", schedule={schedule}):
            rules = [{{"column": "id", "check": "unique"}}]
            check = DQCheckOperator(task_id="check", asset="mart", conn_id="warehouse", table="orders", rules=rules)
            check >> require_quality("mart", min_score=1, upstream=True)
    """)
    assert airflow.run("d") == {"check": "success", "require_quality": "skipped"}
    assert "mart <- raw: run r1 is blocked" in airflow.xcom("require_quality")["message"]


@pytest.mark.parametrize(("schedule", "then"), [("Asset('orders')", "Do not clear run"), ("None", "Release d")])
def test_a_held_run_is_not_to_be_cleared_if_mending_starts_another(airflow, schedule, then):
    airflow.define(f"""
        with DAG("load"):
            rules = [{{"check": "row_count", "condition": {{"equal_to": 0}}}}]
            DQCheckOperator(task_id="check", asset=Asset("orders"), conn_id="warehouse", table="orders", rules=rules)
        with DAG("d", schedule={schedule}):
            require_quality("orders", min_score=1)
    """)
    assert airflow.run("load") == {"check": "failed"}
    airflow.run("d")
    assert then in airflow.xcom("require_quality")["message"]
