"""The DAGs of test_mending.py: one small pipeline for each kind of incident, steered through DQ_TEST_DATA."""

import os
import time
from pathlib import Path

from airflow.sdk import DAG, Asset, task

from dq_ledger import DQCheckOperator, require_quality

DATA = Path(os.environ["DQ_TEST_DATA"])
RULES = {"name": "ids", "rules": [{"column": "id", "check": "not_null"}, {"column": "id", "check": "unique"}]}


def check(name, file=None, **arguments):
    path = f"{DATA}/{file or name}.csv"
    return DQCheckOperator(task_id="check", asset=Asset(name), ruleset=RULES, data_path=path, **arguments)


@task
def load():
    pass


@task
def publish(dag=None, run_id=None):
    with (DATA / f"{dag.dag_id}.published").open("a") as log:
        print(run_id, file=log)


def consumer(dag_id, name, *, on_events=True, **arguments):
    with DAG(dag_id, schedule=Asset(name) if on_events else None):
        require_quality(Asset(name), **arguments) >> publish()


with DAG("load_silent"):
    load.override(outlets=[Asset("silent")])() >> check("silent", emit=False)
consumer("use_silent", "silent")


with DAG("load_late"):
    check("late")
consumer("use_late", "late", on_events=False, on_block="wait", timeout=3, poke_interval=2)


with DAG("load_window"):
    check("window", "window_{{ run_id }}", fail_on="never")
consumer("use_window", "window", min_score=1, last=3, min_runs=1)


@task
def wait_for(file):
    while not (DATA / f"{file}.csv").exists():
        time.sleep(0.3)


def tell_finance(context):
    (DATA / "finance.alert").write_text(context["dq"].text)


with DAG("load_quiet"):
    checking = check("quiet", "quiet_{{ run_id }}", on_fail={"finance": tell_finance})
    load.override(outlets=[Asset("quiet")])() >> wait_for("quiet_{{ run_id }}") >> checking
consumer("use_quiet", "quiet", owner="finance")


with DAG("load_days"):
    check("days", "days_{{ ds }}")
consumer("use_each_day", "days", on_events=False)
consumer("use_days", "days")


with DAG("load_raw"):
    load.override(outlets=[Asset("raw")])() >> check("raw")
with DAG("build_left", schedule=Asset("raw")):
    wait_for("built") >> check("left", "built")
with DAG("build_right"):
    load() >> check("right", "built", upstream=["raw"])
with DAG("build_mart"):
    load() >> check("mart", "built", upstream=["left", "right"])
consumer("use_mart", "mart", upstream=True)


with DAG("load_shards"):
    DQCheckOperator.partial(task_id="check", asset=Asset("shards"), ruleset=RULES).expand(
        data_path=[f"{DATA}/shard{number}.csv" for number in range(3)]
    )
consumer("use_shards", "shards")


with DAG("load_done"):
    check("done")
consumer("use_done", "done")
consumer("report_done", "done", on_events=False, on_block="fail")
