"""Follow `dq mend` under a real scheduler: each held consumer publishes once. The incidents run side by side."""

import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from examples.demo.local_airflow import LocalAirflow

pytestmark = pytest.mark.service


class OnCall(LocalAirflow):
    """Airflow with the DAGs of mend_dags/, and what the engineer on call does with it."""

    def __init__(self, folder):
        self.data = folder / "data"
        self.data.mkdir()
        ledger = str(folder / "ledger")
        env = {"DQ_TEST_DATA": str(self.data), "AIRFLOW__DQ__RESULTS_PATH": ledger, "DQ_LEDGER": ledger}
        # A gate keeps its worker while it waits for a check, which needs one too.
        env["AIRFLOW__CORE__PARALLELISM"] = "6"
        super().__init__(folder / "airflow", Path(__file__).with_name("mend_dags"), env, triggerer=True)

    def until(self, condition, what, seconds=300):
        # Eight threads that poll at the usual rate would leave the API server little time for the tasks.
        return super().until(lambda: condition() or time.sleep(1), what, seconds)

    def write(self, *names, good):
        for name in names:
            draft = self.data / f"{name}.draft"
            draft.write_text("id\n1\n2\n" if good else "id\n1\n1\n")
            draft.replace(self.data / f"{name}.csv")

    def run(self, dag_id, run_id, day=None):
        self.trigger(dag_id, run_id, day and f"{day}T00:00:00Z")
        return self.finish(dag_id, run_id)

    def started(self, dag_id, count):
        """The nth run of a DAG that events start, once it has ended."""
        self.finish(dag_id, run_id := self.nth_run(dag_id, count))
        return run_id

    def mend(self, asset, *options, status=0):
        login = {"DQ_AIRFLOW_USER": "admin", "DQ_AIRFLOW_PASSWORD": self.password} if options else {}
        command = [str(Path(sys.executable).with_name("dq")), "mend", asset, "--json", *options]
        ended = subprocess.run(command, env=self.env | login, capture_output=True, text=True)
        assert ended.returncode == status, ended.stderr
        assert self.password not in ended.stdout + ended.stderr
        return json.loads(ended.stdout) | {"progress": ended.stderr}

    def plan(self, asset):
        """The plan from the ledger alone."""
        return [(step["action"], step["dag_id"], step["run_id"]) for step in self.mend(asset)["steps"]]

    def apply(self, asset, status=0):
        return self.mend(asset, "--apply", "--yes", "--airflow-url", self.url, "--timeout", "5m", status=status)

    def published(self, dag_id):
        """The runs that published, once no other is to come."""

        def is_idle():
            queued = self._client.get(f"/api/v2/dags/{dag_id}/assets/queuedEvents").json().get("queued_events")
            return not queued and not self.api("GET", f"dags/{dag_id}/dagRuns?state=queued&state=running")["dag_runs"]

        self.until(is_idle, f"{dag_id} to be idle")
        log = self.data / f"{dag_id}.published"
        return log.read_text().split() if log.exists() else []


REPAIR = ("repair", None, None)


def a_check_that_emits_nothing(airflow):
    airflow.write("silent", good=False)
    airflow.run("load_silent", "r1")
    held = airflow.started("use_silent", 1)
    assert airflow.plan("silent") == [REPAIR, ("check", "load_silent", "r1"), ("release", "use_silent", held)]

    # Nobody has repaired the rows, so it stops at the check.
    stopped = airflow.apply("silent", status=1)
    assert "check of load_silent ended as failed" in stopped["progress"] and len(stopped["steps"]) == 3
    assert f"Will run again in run {held} of use_silent: publish, require_quality" in stopped["progress"]
    assert airflow.published("use_silent") == []

    airflow.write("silent", good=True)
    assert airflow.apply("silent")["steps"] == []
    assert airflow.published("use_silent") == [held]


def a_wait_that_timed_out(airflow):
    airflow.write("late", good=False)
    airflow.run("load_late", "r1")
    assert airflow.run("use_late", "held")["require_quality"] == "failed"
    assert airflow.plan("late") == [REPAIR, ("check", "load_late", "r1"), ("release", "use_late", "held")]
    airflow.write("late", good=True)
    airflow.apply("late")
    assert airflow.published("use_late") == ["held"]


def a_window_of_three(airflow):
    for count, run_id in enumerate(["bad", "good"], 1):
        airflow.write(f"window_{run_id}", good=run_id == "good")
        airflow.run("load_window", run_id)
        airflow.started("use_window", count)
    assert airflow.plan("window") == [REPAIR, ("check", "load_window", "bad"), ("wait", "use_window", None)]
    airflow.write("window_bad", good=True)
    airflow.apply("window")
    assert airflow.published("use_window") == airflow.runs("use_window")[2:3]


def a_quiet_skip_whose_check_then_failed(airflow):
    for count, run_id in [(1, "good"), (3, "bad")]:
        airflow.trigger("load_quiet", run_id)
        early = airflow.started("use_quiet", count)
        airflow.write(f"quiet_{run_id}", good=run_id == "good")
        airflow.finish("load_quiet", run_id)
        [first] = airflow.published("use_quiet")
    assert airflow.xcom("use_quiet", early, "require_quality")["action"] == "quiet_skip"
    assert f"run {early} of use_quiet" in (airflow.data / "finance.alert").read_text()
    assert airflow.plan("quiet") == [REPAIR, ("check", "load_quiet", "bad"), ("wait", "use_quiet", None)]
    airflow.write("quiet_bad", good=True)
    airflow.apply("quiet")
    assert airflow.published("use_quiet") == [first, airflow.runs("use_quiet")[3]]


def several_held_days(airflow):
    days = ["2024-03-04", "2024-03-05", "2024-03-06"]
    for day in days:
        airflow.write(f"days_{day}", good=day == days[-1])
        airflow.run("load_days", day, day)
        airflow.run("use_each_day", day, day)
    airflow.started("use_days", 1)
    # The check of the second day checks the first again.
    assert [step for step in airflow.plan("days") if step[0] != "wait"] == [
        REPAIR,
        REPAIR,
        ("check", "load_days", days[1]),
        *[("release", "use_each_day", day) for day in days],
    ]
    airflow.write(*(f"days_{day}" for day in days), good=True)
    airflow.apply("days")
    assert airflow.published("use_each_day") == days
    assert len(airflow.published("use_days")) == 1


def a_diamond(airflow):
    airflow.write("raw", good=False)
    airflow.run("load_raw", "r1")
    airflow.write("built", good=True)
    airflow.started("build_left", 1)
    airflow.run("build_right", "r1")
    airflow.run("build_mart", "r1")
    airflow.started("use_mart", 1)
    assert airflow.plan("raw") == [
        REPAIR,
        ("check", "load_raw", "r1"),
        ("wait", "build_left", None),
        ("rebuild", "build_right", "r1"),
        ("rebuild", "build_mart", "r1"),
        ("wait", "use_mart", None),
    ]
    airflow.write("raw", good=True)
    airflow.apply("raw")
    assert airflow.published("use_mart") == airflow.runs("use_mart")[1:2]
    assert (len(airflow.runs("build_left")), len(airflow.runs("use_mart"))) == (2, 2)


def a_mapped_check(airflow):
    airflow.write("shard0", good=True)
    airflow.write("shard1", "shard2", good=False)
    airflow.run("load_shards", "r1")
    airflow.started("use_shards", 1)
    steps = airflow.mend("shards")["steps"]
    assert sorted(step["map_index"] for step in steps if step["action"] == "check") == [1, 2]
    airflow.write("shard1", "shard2", good=True)
    airflow.apply("shards")
    assert len(airflow.published("use_shards")) == 1


def a_plan_that_someone_else_has_carried_out(airflow):
    airflow.write("done", good=True)
    airflow.run("load_done", "good")
    first = airflow.started("use_done", 1)
    airflow.write("done", good=False)
    airflow.run("load_done", "bad")
    airflow.run("report_done", "held")
    plan = airflow.mend("done")
    assert [(each["dag_id"], each["state"]) for each in plan["held"]] == [
        ("use_done", "not_started"),
        ("report_done", "failed"),
    ]

    # They follow the steps by hand, and we come in while the last is under way.
    airflow.write("done", good=True)
    *earlier, last = [step for step in plan["steps"] if step["action"] in ("check", "release")]
    for step in earlier:
        airflow.clear(step["dag_id"], step["run_id"], step["task_id"])
        airflow.finish(step["dag_id"], step["run_id"])
    airflow.clear(last["dag_id"], last["run_id"], last["task_id"])
    assert "clear the task check" not in airflow.apply("done")["progress"]
    assert airflow.published("report_done") == ["held"]
    assert airflow.published("use_done") == [first, airflow.runs("use_done")[1]]
    assert airflow.plan("done") == []


INCIDENTS = [
    a_check_that_emits_nothing,
    a_wait_that_timed_out,
    a_window_of_three,
    a_quiet_skip_whose_check_then_failed,
    several_held_days,
    a_diamond,
    a_mapped_check,
    a_plan_that_someone_else_has_carried_out,
]


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    with OnCall(tmp_path_factory.mktemp("mending")) as airflow, ThreadPoolExecutor(len(INCIDENTS)) as pool:
        airflow.await_dags("load_silent", "report_done")
        yield {incident: pool.submit(incident, airflow) for incident in INCIDENTS}


@pytest.mark.parametrize("incident", INCIDENTS)
def test_each_held_consumer_publishes_once(outcomes, incident):
    outcomes[incident].result()
