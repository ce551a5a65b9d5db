"""A new user's first hour: install the wheel beside Airflow, meet each missing extra, and run the README's job.

`run` starts this with the Python of that environment, in a folder that has dist/ and constraints.txt.
"""

import os
import re
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from importlib import invalidate_caches
from importlib.metadata import distributions, files
from pathlib import Path

import httpx

CHECKOUT = Path(__file__).resolve().parents[2]
sys.path.append(str(CHECKOUT))

from examples.demo.local_airflow import LocalAirflow  # noqa: E402

STARTED = time.monotonic()
ENV = {name: value for name, value in os.environ.items() if not name.startswith(("AIRFLOW", "OPENLINEAGE", "DQ_"))}
ENV |= {"AIRFLOW_HOME": str(Path("home").absolute()), "XDG_CACHE_HOME": str(Path("cache").absolute())}


def run(program, *arguments, status=0, **settings):
    command = [Path(sys.executable).with_name(program), *map(str, arguments)]
    ran = subprocess.run(command, env=ENV | settings, capture_output=True, text=True, timeout=600)
    assert ran.returncode == status, f"{command} ended with {ran.returncode}:\n{ran.stdout}{ran.stderr}"
    return ran.stdout + ran.stderr


def done(what):
    print(f"{time.monotonic() - STARTED:4.0f} s  {what}", flush=True)


def installed():
    invalidate_caches()
    return {f"{each.name}=={each.version}" for each in distributions()}


def install(*requirements):
    before = installed()
    run("pip", "install", "--no-compile", "--constraint", "constraints.txt", *requirements)
    assert before < installed(), f"installing {requirements} added nothing, or changed {before - installed()}"
    done(f"installed {' '.join(map(str, requirements))}")


def the_wheel_has_every_file():
    source = CHECKOUT / "src"
    wanted = {path for path in source.glob("dq_ledger/**/*") if path.is_file() and path.suffix != ".pyc"}
    missing = wanted - {source / path for path in files("airflow-dq-ledger")}
    assert wanted and not missing, missing


def each_missing_extra_names_its_command(postgres):
    """The requirement that each message asks for, by extra."""
    Path("rules.yaml").write_text("name: r\nrules: [{column: id, check: not_null}]")
    Path("book.xlsx").touch()
    check = ("check", "rules.yaml")
    settings = {"AIRFLOW_CONN_WAREHOUSE": postgres, "AIRFLOW__OPENLINEAGE__TRANSPORT": '{"type": "console"}'}
    asked = {}
    for extra, status, *arguments in (
        ("postgres", 2, *check, postgres, "--table", "orders"),
        ("postgres", 2, *check, "conn:warehouse", "--table", "orders"),
        ("mysql", 2, *check, "mysql://127.0.0.1:9/shop", "--table", "orders"),
        ("xlsx", 2, *check, "book.xlsx"),
        ("s3", 2, *check, "s3://bucket/orders.csv"),
        ("s3", 2, "status", "--ledger", "s3://bucket/dq"),
        ("gcs", 2, "gate", "orders", "--min-score", 1, "--ledger", "gs://bucket/dq"),
        ("azure", 2, "history", "orders", "--ledger", "abfs://container/dq"),
        ("openlineage", 1, "doctor", "dags", "--no-ledger"),
        ("demo", 2, "demo", "--keep", "year"),
    ):
        said, asked[extra] = run("dq", *arguments, status=status, **settings), f"airflow-dq-ledger[{extra}]"
        assert f"pip install '{asked[extra]}'" in said, said
    done("each missing extra named its command")
    return asked


def write_the_readmes_files():
    titled = re.compile(r'^```\w+ title="([^"]+)"\n(.*?)^```$', re.MULTILINE | re.DOTALL)
    for title, text in titled.findall((CHECKOUT / "README.md").read_text()):
        Path(title).parent.mkdir(exist_ok=True)
        Path(title).write_text(text)


def the_readmes_job_runs(postgres):
    import psycopg

    def execute(statements):
        with psycopg.connect(postgres) as warehouse:
            warehouse.execute(statements)

    def load(days_ago):
        day = datetime.now(UTC).date() - timedelta(days_ago)
        airflow.trigger("load_orders", str(day), f"{day}T00:00:00Z")
        return airflow.finish("load_orders", str(day))["check"]

    def revenue(run_id):
        state = airflow.finish("revenue", run_id)["publish"]
        return state, {reason["code"] for reason in airflow.xcom("revenue", run_id, "require_quality")["reasons"]}

    execute("""
        DROP SCHEMA IF EXISTS analytics CASCADE; CREATE SCHEMA analytics;
        CREATE TABLE analytics.orders AS SELECT id, current_date - days_ago AS day, 'paid' AS status
        FROM generate_series(1, 1000) AS id, generate_series(-2, 6) AS days_ago""")
    settings = {"AIRFLOW__DQ__RESULTS_PATH": str(Path("ledger").absolute()), "AIRFLOW_CONN_WAREHOUSE": postgres}
    with LocalAirflow("home", "dags", settings | {"XDG_CACHE_HOME": ENV["XDG_CACHE_HOME"]}) as airflow:
        airflow.await_dags("load_orders", "revenue")
        # Soon after midnight the scheduler adds a run of its own, so nothing here goes by the number of runs.
        assert load(4) == "success"
        airflow.until(lambda: revenue(airflow.runs("revenue")[-1]) == ("success", set()), "revenue to be published")

        execute("UPDATE analytics.orders SET status = 'lost' WHERE id = 1")
        assert load(1) == "failed"
        airflow.trigger("revenue", "by_hand")
        state, reasons = revenue("by_hand")
        assert state == "skipped" and "blocked" in reasons, (state, reasons)

        with httpx.Client(base_url=airflow.url, trust_env=False, timeout=120) as client:
            token = client.post("/auth/token", json={"username": "admin", "password": airflow.password}).json()
            client.headers["Authorization"] = f"Bearer {token['access_token']}"
            assert "status_accepted_values" in client.get("/dq/assets/orders").raise_for_status().text
            client.get("/dq/static/style.css").raise_for_status()
        assert "status_accepted_values" in run("airflow", "dq", "why", "orders", status=1, **airflow.env)
    done("the README's job ran under the scheduler")


def main(postgres):
    install(*Path("dist").glob("*.whl"))
    the_wheel_has_every_file()
    write_the_readmes_files()
    asked = each_missing_extra_names_its_command(postgres)
    # The job runs before the other extras arrive, so that it can lean on nothing that they bring.
    install(asked.pop("postgres"))
    the_readmes_job_runs(postgres)
    install(*asked.values())
    run("pip", "check")
    run("dq", "demo", "--days", 7, "--keep", "year")
    assert "raw/weather" in run("dq", "status", "--ledger", "year")
    done("dq demo made its ledger")


if __name__ == "__main__":
    main(re.sub(r"^postgresql\+\w+", "postgresql", sys.argv[1]))
