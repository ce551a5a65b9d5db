"""Who is held, and the plan that sets them going. tests/scheduler/test_mending.py follows plans in a real Airflow."""

import socket
from contextlib import nullcontext
from datetime import timedelta
from random import Random
from types import SimpleNamespace

import pytest
from freezegun import freeze_time
from support.histories import build, fail_load, record, results

from dq_ledger import QualityPolicy, connect, waive
from dq_ledger.alerts.alert import Routes
from dq_ledger.alerts.consumers import plan_lines
from dq_ledger.alerts.results import alert_on_results
from dq_ledger.base.times import now
from dq_ledger.gates import applying
from dq_ledger.gates.deciding import assess, record_decision
from dq_ledger.gates.mending import make_plan
from dq_ledger.ledger.decisions import Reason
from dq_ledger.ledger.holds import FailedTask, holds_of
from dq_ledger.ledger.reader import Reader
from dq_ledger.ledger.runs import CheckStart, RunKey
from dq_ledger.query.gates import held

BAD = results(blocking=1)


def check(ledger, run_id, outcomes=None, *, emits=True, rechecks=False, **fields):
    wiring = {"checks": {"check": emits}, "rechecks": rechecks}
    return record(ledger, run_id, outcomes, **{"dag_id": "load", "task_id": "check", "wiring": wiring, **fields})


def decide(ledger, run_id, *, asset="orders", after=(), policy=None, **fields):
    """Record what the gate of a consumer's run decides. The runs `after` started it."""
    assessment = assess(
        Reader(ledger), asset, QualityPolicy(**policy or {}), runs=[RunKey("load", run) for run in after]
    )
    task = {"dag_id": "report", "run_id": run_id, "task_id": "gate", "event_starts_a_run": bool(after)}
    return record_decision(
        ledger, assessment.decision(**task | {"action": "skip" if assessment.reasons else "pass"} | fields)
    )


def holds(ledger):
    return [(hold.run_id, hold.state) for hold in held(connect(ledger))]


def steps(ledger, asset="orders", **keys):
    return [(step.action, step.dag_id, step.run_id) for step in make_plan(ledger, asset, **keys).steps]


REPAIR = ("repair", None, None)


def test_each_held_day_stays_held_until_it_is_itself_released(ledger):
    check(ledger, "r1", BAD)
    for day in ("monday", "tuesday"):
        decide(ledger, day, covers=[day])
    check(ledger, "r1")
    decide(ledger, "wednesday", covers=["wednesday"])
    assert steps(ledger) == [("release", "report", "monday"), ("release", "report", "tuesday")]
    decide(ledger, "monday", covers=["monday"])
    assert holds(ledger) == [("tuesday", "skipped")]
    with freeze_time(now() + timedelta(days=36)):
        assert holds(ledger) == []


def test_of_runs_that_do_the_same_work_only_the_newest_is_released(ledger):
    check(ledger, "r1", BAD, emits=False)
    for run_id in ("old", "middle", "new"):
        decide(ledger, run_id)
    assert steps(ledger) == [REPAIR, ("check", "load", "r1"), ("release", "report", "new")]
    check(ledger, "r1", emits=False)
    decide(ledger, "old")
    assert holds(ledger) == [("middle", "skipped"), ("new", "skipped")]
    decide(ledger, "new")
    assert holds(ledger) == []


def test_the_event_of_a_mended_run_stands_in_only_for_the_run_that_it_had_started(ledger):
    check(ledger, "r1", BAD, partition="1")
    check(ledger, "r2", partition="2")
    for run in ("r1", "r2"):
        decide(ledger, f"of_{run}", after=[run], covers=[run])
    assert steps(ledger)[2:] == [("wait", "report", None), ("release", "report", "of_r2")]


def test_the_views_leave_out_no_decision_that_holds_a_run(ledger):
    random, expected = Random(7), set()
    for asset in map("asset{}".format, range(60)):
        decisions, failed, on_events, dated = [], [], random.random() < 0.6, random.random() < 0.3
        for number in range(random.randint(1, 5)):
            run = check(ledger, f"r{number}", BAD if random.random() < 0.4 else None, asset=asset)
            if run.blocked:
                failed.append(FailedTask(run.key, run.task_id, run.map_index, run.position, run.recorded_at))
            for gate in ("gate", "other")[: random.choice([0, 1, 1, 2])]:
                more = {"task_id": gate, "covers": (f"day{number}",) * dated, "steps": ()}
                decisions.append(decide(ledger, f"c{number}", asset=asset, after=[run.run_id] * on_events, **more))
        expected |= {(asset, hold.run_id, hold.task_id, hold.state) for hold in holds_of(decisions, failed, now())}
    assert {state for *_, state in expected} == {"skipped", "not_started"}
    assert {(hold.asset, hold.run_id, hold.task_id, hold.state) for hold in held(connect(ledger))} == expected


def test_a_quiet_skip_is_held_only_once_its_check_has_failed(ledger):
    decide(ledger, "early", after=["r1"], action="quiet_skip")
    assert holds(ledger) == []
    check(ledger, "r1", BAD)
    [hold] = held(connect(ledger))
    assert (hold.run_id, [task.run.run_id for task in hold.failed]) == ("early", ["r1"])


@pytest.mark.parametrize("fail", [lambda ledger: check(ledger, "r2", BAD), lambda ledger: fail_load(ledger, "r2")])
def test_a_consumer_that_a_failed_producer_never_started_is_held_until_it_runs(ledger, dq, fail):
    check(ledger, "r1")
    decide(ledger, "first", after=["r1"])
    fail(ledger)
    assert (holds(ledger), dq("status", "--json").json[0]["holds"]) == ([(None, "not_started")], ["report"])
    assert steps(ledger)[-1] == ("wait", "report", None)
    check(ledger, "r2")
    decide(ledger, "second", after=["r2"])
    assert holds(ledger) == []


def test_a_failed_check_of_another_dag_keeps_no_consumer_from_starting(ledger):
    check(ledger, "r1")
    decide(ledger, "first", after=["r1"])
    check(ledger, "r2", BAD, dag_id="audit", ruleset="audit")
    assert holds(ledger) == []


def test_a_consumer_that_never_started_is_set_going_however_the_fault_was_closed(ledger):
    check(ledger, "r1")
    decide(ledger, "first", after=["r1"])
    check(ledger, "r2", BAD)
    record(ledger, "by hand")
    assert steps(ledger) == [("check", "load", "r2"), ("wait", "report", None)]
    check(ledger, "r3", BAD)
    waive("orders", run_id="r3", reason="It really was so.", ledger=ledger)
    assert steps(ledger) == [("start", "report", None)]


def test_a_partition_that_never_came_is_held_though_later_ones_did(ledger):
    for number, outcomes in enumerate([None, BAD, None]):
        check(ledger, f"r{number}", outcomes, partition=str(number))
        if outcomes is None:
            decide(
                ledger, f"of_{number}", after=[f"r{number}"], covers=[str(number)], policy={"partition": str(number)}
            )
    assert holds(ledger) == [(None, "not_started")]
    assert steps(ledger) == [REPAIR, ("check", "load", "r1"), ("wait", "report", None)]


def test_a_waiting_gate_is_left_alone_until_it_has_timed_out(ledger):
    check(ledger, "r1", BAD)
    decide(ledger, "patient", action="wait", waits_until=now() + timedelta(hours=1))
    assert steps(ledger)[-1] == ("wait", "report", "patient")
    with freeze_time(now() + timedelta(hours=2)):
        assert (holds(ledger), steps(ledger)[-1]) == ([("patient", "timed_out")], ("release", "report", "patient"))


def test_a_gate_on_an_asset_without_runs_is_listed(ledger, dq):
    decide(ledger, "held", asset="oders")
    [row] = dq("status", "--json").json
    assert (row["asset"], row["status"], row["holds"]) == ("oders", "unchecked", ["report"])
    assert "1. Check oders, or correct the name" in dq("mend", "oders").out


def test_an_old_decision_says_that_it_is_over(ledger, dq):
    check(ledger, "r1", BAD, emits=False)
    decide(ledger, "held")
    assert "3. Release report: in run held of report, clear" in dq("why", "orders", "--decision", "1").out
    assert dq("why", "orders", "--json").json["steps"] == dq("mend", "orders", "--json").json["steps"]
    check(ledger, "r1", emits=False)
    decide(ledger, "held")
    told = dq("why", "orders", "--decision", "1").out
    assert "This is over" in told and "Release" not in told


def test_one_check_is_cleared_for_the_days_that_it_checks_again(ledger):
    for number in range(5):
        check(ledger, f"r{number}", BAD, rechecks=True, table="orders", where=f"day = {number}", on=number)
    assert [step for step in steps(ledger) if step != REPAIR] == [("check", "load", "r4"), ("check", "load", "r0")]


def test_a_diamond_is_rebuilt_once_from_the_top_and_no_further_than_is_left(ledger):
    def rebuild(asset, *inputs):
        build(ledger, asset, "b", inputs, dag_id=asset, task_id="build")

    check(ledger, "r1", BAD, asset="raw")
    for asset, *inputs in [("left", "raw"), ("right", "raw", "unchecked"), ("mart", "left", "right")]:
        rebuild(asset, *inputs)
    order = [("rebuild", name, "b") for name in ("left", "right", "mart")]
    assert steps(ledger, "raw") == steps(ledger, "mart") == [REPAIR, ("check", "load", "r1"), *order]
    check(ledger, "r1", asset="raw")
    rebuild("left", "raw")
    assert steps(ledger, "raw") == order[1:]
    rebuild("right", "raw", "unchecked")
    rebuild("mart", "left", "right")
    assert steps(ledger, "raw") == []


def test_a_failure_that_holds_nobody_is_planned_for_only_when_nothing_else_is(ledger, dq):
    check(ledger, "r1", results(failed=1))
    assert (steps(ledger), steps(ledger, optional=False)) == ([REPAIR, ("check", "load", "r1")], [])
    check(ledger, "r1")
    assert dq("mend", "orders").out.startswith("Nothing to mend")
    assert "did you mean 'orders'" in dq("mend", "oders").err


class Known:
    """An Airflow that has these task instances, and nothing under way."""

    url = "http://airflow"

    def __init__(self, **tasks):
        self.tasks, self.taken = tasks, []

    def states(self, run, task_id):
        return self.tasks.get(task_id, {})

    def has_task(self, dag_id, task_id):
        return task_id in self.tasks

    def unfinished_runs(self, dag_id):
        return []

    def is_about_to_start(self, dag_id):
        return False

    is_paused = is_about_to_start

    def clear(self, step, *, dry_run):
        assert dry_run
        return [step.task_id, "another_load"]

    def take(self, step):
        self.taken.append(step)
        return RunKey(step.dag_id, step.run_id)


@pytest.mark.parametrize("gate", [{}, {"gate": {-1: "success"}}], ids=["deleted", "marked as a success"])
def test_airflow_knows_of_a_consumer_that_is_no_longer_held(ledger, gate):
    check(ledger, "r1", BAD)
    decide(ledger, "held")
    assert make_plan(ledger, "orders", airflow=Known(check={-1: "failed"}, **gate)).held == []


def test_a_check_that_was_killed_is_run_again_and_not_waited_for(ledger):
    run = {"dag_id": "load", "run_id": "r1", "task_id": "check", "as_of": now()}
    ledger.record(CheckStart(asset="orders", ruleset="main", deadline=now() + timedelta(hours=1), **run))
    assert steps(ledger) == [("wait", "load", "r1")]
    assert steps(ledger, airflow=Known(check={-1: "failed"})) == [("check", "load", "r1")]


def test_an_update_that_only_the_gate_saw_is_checked_before_the_run_is_released(ledger):
    check(ledger, "r1")
    update = Reason(code="unchecked_update", asset="orders", message="fix.update updated it")
    task = {"dag_id": "report", "run_id": "held", "task_id": "gate", "action": "skip"}
    record_decision(ledger, assess(Reader(ledger), "orders", QualityPolicy()).decision([update], **task))
    assert steps(ledger) == [("check", None, None), ("release", "report", "held")]
    check(ledger, "r2")
    assert steps(ledger) == [("release", "report", "held")]


def test_no_step_clears_a_task_that_is_gone(ledger):
    check(ledger, "r1", BAD, map_index=1)
    _, shrunk = make_plan(ledger, "orders", airflow=Known(check={0: "success", 1: "removed"})).steps
    _, deleted = make_plan(ledger, "orders", airflow=Known()).steps
    assert make_plan(ledger, "orders").steps[1].text.endswith("If it is gone, clear check[0].")
    assert (shrunk.map_index, shrunk.is_automatic, deleted.is_automatic) == (0, True, False)


@pytest.mark.parametrize(("task_id", "says", "count"), [("check", "did not help", 1), (None, "for you to take", 0)])
def test_applying_stops_at_a_step_that_does_not_help_or_needs_a_person(ledger, monkeypatch, task_id, says, count):
    monkeypatch.setattr(applying, "PAUSE_SECONDS", 0)
    check(ledger, "r1", BAD, task_id=task_id)
    decide(ledger, "held")
    airflow = Known(check={-1: "success"}, gate={-1: "skipped"})

    def plan():
        return make_plan(ledger, "orders", airflow=airflow)

    with pytest.raises(applying.StepFailedError, match=says):
        applying.apply_plan(plan(), plan, airflow, timeout=timedelta(minutes=1), tell=print)
    assert [step.action for step in airflow.taken] == ["check"] * count


@pytest.mark.parametrize(("seen", "says", "taken"), [(True, "did not help", ["r2"]), (False, "plan has changed", [])])
def test_applying_repeats_only_a_failed_load_that_the_user_saw(ledger, monkeypatch, seen, says, taken):
    monkeypatch.setattr(applying, "PAUSE_SECONDS", 0)
    airflow = Known(check={-1: "failed"}, copy={-1: "success"})

    def plan():
        return make_plan(ledger, "orders", airflow=airflow)

    check(ledger, "r1", BAD)
    before = plan()
    fail_load(ledger, "r2")
    with pytest.raises(applying.StepFailedError, match=says):
        applying.apply_plan(plan() if seen else before, plan, airflow, timeout=timedelta(minutes=1), tell=print)
    assert [step.run_id for step in airflow.taken] == taken


def test_it_says_which_airflow_it_would_change_before_it_asks(ledger, dq, monkeypatch):
    check(ledger, "r1", BAD)
    airflow = Known(check={-1: "failed"})
    monkeypatch.setenv("AIRFLOW_CLI_TOKEN", "s3cret")
    monkeypatch.setattr(applying, "airflow_api", lambda *_: nullcontext(airflow))
    told = dq("mend", "orders", "--apply", "--airflow-url", airflow.url).err
    assert "Airflow: http://airflow\n" in told and "add --yes" in told and not airflow.taken
    assert "Will run again in run r1 of load: check, another_load\n" in told


def test_the_command_in_an_alert_works_as_printed(ledger):
    check(ledger, "r1", BAD, asset="sales & returns")
    assert plan_lines(make_plan(ledger, "sales & returns"))[0] == "To mend it (`dq mend 'sales & returns'`):"


def test_without_airflow_there_is_a_plan_but_nothing_is_applied(ledger, dq, monkeypatch):
    check(ledger, "r1", BAD)
    monkeypatch.delenv("AIRFLOW_CLI_TOKEN", raising=False)
    assert "set AIRFLOW_CLI_TOKEN" in dq("mend", "orders", "--apply").err
    monkeypatch.setenv("AIRFLOW_CLI_TOKEN", "s3cret")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        planned = dq("mend", "orders", "--airflow-url", f"http://{address}")
        applied = dq("mend", "orders", "--airflow-url", f"http://{address}", "--apply", "--yes")
        with_login = dq("mend", "orders", "--airflow-url", f"http://ann:s3cret@{address}", "--apply")
    assert (planned.status, applied.status, with_login.status) == (0, 2, 2)
    assert "from the ledger alone" in planned.err and "2. Check run r1" in planned.out
    assert "cannot be reached" in applied.err and "s3cret" not in planned.err + applied.err + with_login.err


def test_the_owner_of_a_consumer_that_never_started_is_told_once(ledger):
    check(ledger, "r1")
    decide(ledger, "first", after=["r1"], owner="finance")
    finance, on_call = [], []
    routes = Routes.of(False, fail={"finance": finance.append, "*": on_call.append})
    context = {"ti": SimpleNamespace(dag_id="load", task_id="check", map_index=-1)}
    for run_id in ("r2", "r3"):
        alert_on_results(context, routes, ledger, check(ledger, run_id, BAD))
    [told], [failed] = finance, on_call
    assert told["dq"].subject == "[dq] report is held by orders, whose check failed"
    assert "Held: report (owner: finance)" in failed["dq"].lines
    assert all("in run r2 of load, clear the task check" in each["dq"].text for each in (told, failed))
