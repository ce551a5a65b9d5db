"""A real Airflow on loopback, for the demo and the tests.

`airflow standalone` would open log servers on every interface, so the components are started one by one.
"""

import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import httpx
import psutil

ENDED = ("success", "failed")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class LocalAirflow:
    """An API server, a scheduler and a DAG processor on SQLite, and a triggerer on request. A context manager."""

    def __init__(self, home, dags, env=None, *, triggerer=False):
        self.home, self.port = Path(home).absolute(), free_port()
        self.url, self.password = f"http://127.0.0.1:{self.port}", secrets.token_hex(8)
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(("AIRFLOW", "DQ_LEDGER"))}
        self.env |= {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "AIRFLOW_HOME": str(self.home),
            "AIRFLOW__CORE__DAGS_FOLDER": str(Path(dags).absolute()),
            "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
            "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": "False",
            "AIRFLOW__CORE__PARALLELISM": "4",
            "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": f"{self.url}/execution/",
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": "admin:admin",
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(self.home / "passwords.json"),
            "AIRFLOW__API__BASE_URL": self.url,
            "AIRFLOW__API_AUTH__JWT_SECRET": secrets.token_hex(32),
            "AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "600",
            "AIRFLOW__SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME": "0.25",
            # On a busy machine, a task can wait longer than the default 5 seconds for an answer.
            "AIRFLOW__WORKERS__EXECUTION_API_TIMEOUT": "60",
            **(env or {}),
        }
        self._components = {
            "api-server": ["--host", "127.0.0.1", "--port", str(self.port), "--workers", "1"],
            "scheduler": ["--skip-serve-logs"],
            "dag-processor": [],
            **({"triggerer": ["--skip-serve-logs"]} if triggerer else {}),
        }
        self._processes = {}
        self._client = httpx.Client(base_url=self.url, timeout=60, trust_env=False)

    def __enter__(self):
        try:
            self._start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._client.close()
        # Nothing of this Airflow is kept running or reused, so there is no need for a gentle end.
        for process in self._processes.values():
            for member in _family(process.pid):
                with suppress(ProcessLookupError):
                    os.kill(member, signal.SIGKILL)
            process.wait()

    def cli(self, *arguments):
        """Run an `airflow` command, and return the ended process."""
        return subprocess.run(
            [sys.executable, "-m", "airflow", *arguments], env=self.env, capture_output=True, text=True
        )

    def api(self, method, path, **request):
        """Call the REST API."""
        response = self._client.request(method, f"/api/v2/{path}", **request)
        if response.is_error:
            raise RuntimeError(f"{method} {path}: {response.status_code} {response.text}")
        return response.json() if response.content else None

    def until(self, condition, what, seconds=180):
        """Poll until the condition gives something true, and return that."""
        deadline = time.monotonic() + seconds
        while not (found := condition()):
            ended = [name for name, process in self._processes.items() if process.poll() is not None]
            if ended or time.monotonic() > deadline:
                problem = f"Airflow's {ended[0]} ended" if ended else f"{seconds} s passed"
                raise TimeoutError(f"{problem} while waiting for {what}; the logs are in {self.home}")
            time.sleep(0.3)
        return found

    def await_dags(self, *dag_ids):
        def parsed():
            if errors := self.api("GET", "importErrors")["import_errors"]:
                raise RuntimeError(errors[0]["stack_trace"])
            return set(dag_ids) <= {dag["dag_id"] for dag in self.api("GET", "dags?limit=100")["dags"]}

        self.until(parsed, f"the DAGs {dag_ids}")

    def trigger(self, dag_id, run_id, logical_date=None, **fields):
        self.api("POST", f"dags/{dag_id}/dagRuns", json={"dag_run_id": run_id, "logical_date": logical_date, **fields})

    def runs(self, dag_id):
        """The ids of a DAG's runs, oldest first."""
        return [
            run["dag_run_id"] for run in self.api("GET", f"dags/{dag_id}/dagRuns?order_by=id&limit=100")["dag_runs"]
        ]

    def states(self, dag_id, run_id):
        """Each task instance's state. A mapped one is named like `check[0]`."""
        listed = self.api("GET", f"dags/{dag_id}/dagRuns/{quote(run_id)}/taskInstances")["task_instances"]
        return {ti["task_id"] + (f"[{ti['map_index']}]" * (ti["map_index"] >= 0)): ti["state"] for ti in listed}

    def finish(self, dag_id, run_id):
        """Wait for a run to end, and return its tasks' states."""
        path = f"dags/{dag_id}/dagRuns/{quote(run_id)}"
        self.until(lambda: self.api("GET", path)["state"] in ENDED, f"run {run_id} of {dag_id} to end")
        return self.states(dag_id, run_id)

    def nth_run(self, dag_id, count):
        """Wait until a DAG has that many runs, and return the id of the last of them."""
        return self.until(lambda: self.runs(dag_id)[count - 1 :], f"run {count} of {dag_id}")[0]

    def clear(self, dag_id, run_id, *task_ids, downstream=True):
        request = {"dry_run": False, "only_failed": False, "include_downstream": downstream}
        self.api(
            "POST", f"dags/{dag_id}/clearTaskInstances", json={**request, "dag_run_id": run_id, "task_ids": task_ids}
        )

    def xcom(self, dag_id, run_id, task_id):
        path = f"dags/{dag_id}/dagRuns/{quote(run_id)}/taskInstances/{task_id}/xcomEntries/return_value"
        return self.api("GET", path, params={"deserialize": True, "stringify": False})["value"]

    def _start(self):
        self.home.mkdir(parents=True, exist_ok=True)
        (self.home / "passwords.json").write_text(json.dumps({"admin": self.password}))
        migration = self.cli("db", "migrate")
        if migration.returncode:
            raise RuntimeError(f"airflow db migrate failed:\n{migration.stdout}{migration.stderr}")
        for name, arguments in self._components.items():
            with (self.home / f"{name}.log").open("w") as log:
                command = [sys.executable, "-m", "airflow", name, *arguments]
                self._processes[name] = subprocess.Popen(
                    command, env=self.env, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
                )
        self._client.headers["Authorization"] = f"Bearer {self.until(self._token, 'the API server')}"

    def _token(self):
        with suppress(httpx.TransportError):
            login = {"username": "admin", "password": self.password}
            return self._client.post("/auth/token", json=login).raise_for_status().json()["access_token"]


def _family(pid):
    """A process and its descendants. Airflow's tasks leave their parent's process group."""
    try:
        return [pid, *(child.pid for child in psutil.Process(pid).children(recursive=True))]
    except psutil.NoSuchProcess:
        return []
