"""Run each benchmark in turn, or those named. Data and the peers' environments are kept under .bench/.

python -m benchmarks [checks interfaces ...]

For a benchmark's own options, run it by itself: python -m benchmarks.checks --help
"""

import argparse
import subprocess
import sys
from functools import partial

from benchmarks.timing import ROOT, timed

NAMES = (
    "checks",
    "slices",
    "diff",
    "diagnosis",
    "interfaces",
    "features",
    "ledger",
    "gates",
    "faults",
    "views",
    "web",
    "backtest",
    "monitor",
    "column_statistics",
    "screening",
    "stream",
    "lakes",
    "project",
)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join(NAMES))
    names, failed = parser.parse_args().names or NAMES, []
    if unknown := sorted(set(names) - set(NAMES)):
        parser.error(f"there is no benchmark {', '.join(unknown)}; choose from {', '.join(NAMES)}")
    for name in names:
        print(f"\n== {name}\n", flush=True)
        ran, taken = timed(partial(subprocess.run, [sys.executable, "-m", f"benchmarks.{name}"], cwd=ROOT))
        print(f"\n{name} took {taken.clock:.0f} s", flush=True)
        failed += [name] if ran.returncode else []
    if failed:
        raise SystemExit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
