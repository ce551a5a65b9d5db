"""How fast each page answers on the big ledger, warm, and just after a new run.

python -m benchmarks.web [--assets 1000] [--runs 100]
"""

import shutil
import time
from itertools import count
from statistics import median

from fastapi.testclient import TestClient

from benchmarks.big_ledger import asset, task_run
from benchmarks.views import working_copy
from dq_ledger import evaluate_gate
from dq_ledger.alerts.links import asset_path, decision_path, rule_path, run_path
from dq_ledger.query.connection import Views
from dq_ledger.web.app import create_app


class AllButOne:
    """Permissions that cost nothing themselves, so that the filtering is what is timed."""

    def dag(self, dag_id):
        return dag_id != "load_0000"

    def asset(self, name, *, has_dag):
        return True


def measure(ledger, number, first_day, rounds=7):
    """Print the times of the pages of that asset. New runs go to the same."""
    name, run, days = asset(number), task_run(number, 0), count(first_day)
    decision = evaluate_gate(name, ledger=ledger, min_score=0.99, last=3, upstream=True, record=True)
    pages = {
        "all assets": "/",
        "an asset": asset_path(name),
        "a run": run_path(name, run.dag_id, run.run_id),
        "a rule": rule_path(name, run.ruleset, run.results[3].rule_uid),
        "a decision": decision_path(name, decision.position),
        "a DAG run": "/dag-run?" + run_path(name, run.dag_id, run.run_id).split("&", 1)[1],
        "/metrics": "/metrics",
        "/api/assets": "/api/assets",
        "/api/runs": "/api/runs",
    }
    views = Views(ledger, recheck_seconds=3600)
    clients = [TestClient(create_app(lambda: views, login)) for login in (lambda: None, AllButOne)]

    def milliseconds(client, path, new_run):
        wall, cpu = [], []
        for _ in range(rounds):
            recorded = ledger.record(task_run(number, next(days))) if new_run else None
            started = time.perf_counter(), time.process_time()
            text = client.get(path).raise_for_status().text
            wall.append(time.perf_counter() - started[0])
            cpu.append(time.process_time() - started[1])
            assert not recorded or path != pages["an asset"] or recorded.run_id in text
        return f"{median(wall) * 1000:.0f} ({median(cpu) * 1000:.0f})"

    print(
        f"{f'median of {rounds}, ms (CPU)':22}{'all seen':>14}{'+ a new run':>14}{'restricted':>14}{'+ a new run':>14}"
    )
    for label, path in pages.items():
        times = [milliseconds(client, path, new_run) for client in clients for new_run in (False, True)]
        print(f"{label:22}" + "".join(f"{taken:>14}" for taken in times), flush=True)


def main():
    ledger, work, shape = working_copy("web", __doc__)
    measure(ledger, shape.assets // 10, shape.runs)
    shutil.rmtree(work)


if __name__ == "__main__":
    main()
