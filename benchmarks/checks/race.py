"""Run contenders in turn, each time in a new process, and hold their results against each other."""

import json
import math
import sys
from typing import NamedTuple

from benchmarks.services import peer
from benchmarks.timing import answer_of
from dq_ledger.base.text import table

QUIET = {"SODA_CORE_TELEMETRY_ENABLED": "false", "DO_NOT_TRACK": "1"}


class Lap(NamedTuple):
    """A contender's seconds on the clock, on the processor and before the clock started, and its peak in MB."""

    clock: float
    cpu: float
    setup: float
    peak: float


def _lap(contender, server, env):
    module, name = contender["adapter"].split(".")
    python = peer(name) if module == "peers" else sys.executable
    before = server.cpu() if server else 0
    told = answer_of([python, "-m", "benchmarks.checks.worker", json.dumps(contender)], QUIET | (env or {}))
    told["cpu"] += server.cpu() - before if server else 0
    return told.pop("found"), Lap(**told)


def _agrees(value, expected):
    # A tool that gives only a verdict on a measure must pass it, since the data meets them all.
    return value if isinstance(value, bool) else value is not None and math.isclose(value, expected, rel_tol=1e-9)


def race(title, contenders, rounds, *, once=(), expected=None, server=None, env=None):
    """Print each contender's quickest lap, and give those. All must find what is expected, or what the first finds.

    Those named in `once` are too slow to matter, and run in the first round only.
    """
    laps = {name: [] for name in contenders}
    for number in range(rounds):
        for name, contender in contenders.items():
            if number and name in once:
                continue
            found, lap = _lap(contender, server, env)
            expected = expected or found
            if wrong := {rule: found.get(rule) for rule in expected if not _agrees(found.get(rule), expected[rule])}:
                raise SystemExit(f"{title}: {name} found {wrong}, not { {rule: expected[rule] for rule in wrong} }")
            laps[name].append(lap)
    best = {name: min(own)._replace(peak=max(lap.peak for lap in own)) for name, own in laps.items()}
    rows = [
        (
            name,
            *(f"{1000 * each:,.1f}" for each in (lap.clock, max(laps[name]).clock, lap.cpu, lap.setup)),
            int(lap.peak),
        )
        for name, lap in best.items()
    ]
    print(table((title, "best ms", "worst ms", "CPU ms", "imports ms", "peak MB"), rows), end="\n\n", flush=True)
    return best
