"""A local ledger of 100,000 task runs of 30 results over 1,000 assets, made once and kept under .bench/.

python -m benchmarks.big_ledger
"""

import os
import random
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

from benchmarks.timing import BENCH
from dq_ledger import Ledger
from dq_ledger.ledger import layout
from dq_ledger.ledger.chain import Chain
from dq_ledger.ledger.decisions import DECISIONS, Decision, Reason
from dq_ledger.ledger.history import History, record
from dq_ledger.ledger.runs import RUNS, Pin, Result, TaskRun
from dq_ledger.ledger.store import LocalStore

START = datetime(2024, 1, 1, tzinfo=UTC)
CHECKS = {"not_null": "completeness", "unique": "uniqueness", "between": "validity", "row_count": "volume"}


def asset(number):
    return f"warehouse/table_{number:04d}"


def task_run(number, day, rules=30):
    """That asset's task run of that day; the same on every call. One rule in a hundred misses."""
    chance = random.Random(f"{number} {day}")
    moment = START + timedelta(days=day)
    # A tree: each asset is built from the one with half its number.
    inputs = [Pin(asset=asset(number // 2), first=day + 1, last=day + 1, pinned_at=moment)] if number else []
    return TaskRun(
        asset=asset(number),
        ruleset="daily",
        dag_id=f"load_{number:04d}",
        run_id=f"scheduled__{moment.isoformat()}",
        task_id="check",
        map_index=-1,
        try_number=1,
        as_of=moment,
        checked_at=moment + timedelta(seconds=chance.uniform(0, 3600)),
        rows=chance.randrange(10**6),
        inputs=inputs,
        results=[_result(number, rule, chance) for rule in range(rules)],
    )


def big_ledger(assets=1000, runs=100, rules=30):
    """The ledger of that shape. One asset in ten also has a gate's decision for each run."""
    root = BENCH / f"ledger-{assets}x{runs}x{rules}"
    if not (root / "complete").exists():
        shutil.rmtree(root, ignore_errors=True)
        store = _UnsyncedStore(root)
        for number in range(assets):
            key = layout.asset_key(asset(number))
            checks, decisions = _OneWriter(store, RUNS, key), _OneWriter(store, DECISIONS, key)
            history = History(Ledger(root), asset(number))
            history.chain = checks
            for day in range(runs):
                recorded = record(history, task_run(number, day, rules))
                if number % 10 == 0:
                    decisions.append(lambda _, recorded=recorded: _decision(recorded))
        (root / "complete").touch()
    return Ledger(root)


def copy_of_ledger(work, assets, runs):
    """A copy by hard links, to append to and to compact. From now on, this process keeps its caches beside it."""
    shutil.rmtree(work, ignore_errors=True)
    shutil.copytree(big_ledger(assets, runs).location, work / "ledger", copy_function=os.link)
    os.environ["XDG_CACHE_HOME"] = str(work / "cache")
    return Ledger(work / "ledger")


def _result(number, rule, chance):
    check, dimension = list(CHECKS.items())[rule % len(CHECKS)]
    column = f"column_{number % 50}_{rule}"
    missed = chance.random() < 0.01
    observed = chance.randrange(1, 10**6) if missed or check == "row_count" else 0
    return Result(
        rule=f"{column}_{check}",
        rule_uid=f"{column}_{check}",
        check=check,
        column=column,
        status="fail" if missed else "pass",
        severity="warn" if rule % 3 else "error",
        dimension=dimension,
        observed=observed,
        observed_text=str(observed),
        expected="> 0" if check == "row_count" else "= 0",
        message=f"{observed} rows fail, expected 0" if missed else None,
        definition={"column": column, "check": check},
    )


def _decision(run):
    reasons = [Reason(code="blocked", asset=run.asset, message=f"run {run.run_id} is blocked")] if run.blocked else []
    return Decision(
        asset=run.asset,
        open=not reasons,
        decided_at=run.checked_at,
        policy={"min_score": 0.9},
        reasons=reasons,
        dag_id="consumer",
        run_id=run.run_id,
    )


class _UnsyncedStore(LocalStore):
    """Skips the temporary file and the syncs, which would take most of the time."""

    def claim(self, path, data):
        target = Path(self.location, path)
        if target.exists():
            return target.read_bytes()
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(data)
        return data


class _OneWriter(Chain):
    """Remembers its head instead of reading it back."""

    newest = None

    def head(self):
        return self.newest

    def append(self, build):
        self.newest = super().append(build)
        return self.newest


if __name__ == "__main__":
    print(big_ledger().location)
