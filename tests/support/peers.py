"""Run other tools, each in the environment that .ci/services/peer.sh made, with telemetry off."""

import json
import os
import subprocess
from pathlib import Path

import pytest

QUIET = {"GX_ANALYTICS_ENABLED": "false", "DO_NOT_TRACK": "1", "DBT_SEND_ANONYMOUS_USAGE_STATS": "false"}
QUIET |= {"AIRFLOW__COSMOS__ENABLE_TELEMETRY": "false", "SODA_CORE_TELEMETRY_ENABLED": "false"}


def setting(name):
    return os.environ.get(name) or pytest.fail(f"set {name}: see .ci/services/")


def run_peer(name, program, folder):
    """Run a Python program, and give the JSON of the last line that it prints."""
    python = setting(f"DQ_TEST_{name.upper()}_PYTHON")
    ran = subprocess.run([python, "-c", program], cwd=folder, env=os.environ | QUIET, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout[-4000:] + ran.stderr[-4000:]
    return json.loads(ran.stdout.splitlines()[-1])


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def write_dbt_project(folder, files):
    project = "name: shop\nprofile: shop\nflags: {send_anonymous_usage_stats: false}\n"
    profile = "shop: {target: t, outputs: {t: {type: duckdb, path: shop.duckdb}}}\n"
    write_files(folder, {"dbt_project.yml": project, "profiles.yml": profile, **files})


def run_dbt(folder, files, commands):
    """Run each command on a DuckDB project. Its artifacts are in the folder of its name."""
    write_dbt_project(folder, files)
    program = f"""
import shutil
from dbt.cli.main import dbtRunner
for name, command in {commands!r}.items():
    ran = dbtRunner().invoke([*command, "--profiles-dir", ".", "--quiet", "--no-version-check"])
    if ran.exception:
        raise ran.exception
    shutil.copytree("target", name, ignore=shutil.ignore_patterns("compiled", "run", "*.msgpack"))
print("\\nnull")
"""
    run_peer("dbt", program, folder)
    return {name: Path(folder, name) for name in commands}
