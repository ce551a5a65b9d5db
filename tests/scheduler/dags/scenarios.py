"""The DAGs of the scheduler tests. The tests steer them through the files in DQ_TEST_DATA."""

import os
import signal
import time
from pathlib import Path

from airflow import sdk
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, Asset, AssetAlias, PartitionedAssetTimetable, task

from dq_ledger import DataQualitySensor, DQCheckOperator, asset_quality, record_lineage, require_quality

DATA = Path(os.environ["DQ_TEST_DATA"])
RULES = {"name": "ids", "rules": [{"column": "id", "check": "not_null"}, {"column": "id", "check": "unique"}]}


def checked(name):
    return asset_quality(Asset(name), ruleset=RULES, data_path=DATA / f"{name}.csv")


@task
def work(item=None):
    pass


orders = checked("orders")

with DAG("load_orders"):
    DQCheckOperator(task_id="check", asset=orders)

with DAG("revenue", schedule=orders):
    gate = require_quality(orders, min_score=0.95, last=3, min_runs=1, outlets=[Asset("let_through")])
    publish = EmptyOperator(task_id="publish")
    gate >> publish
    for rule in ("all_done", "none_failed"):
        publish >> EmptyOperator(task_id=rule, trigger_rule=rule)
    publish >> work.override(task_id="mapped", trigger_rule="all_done").expand(item=[1, 2])


sales = checked("sales")

with DAG("load_sales"):
    DQCheckOperator(task_id="check", asset=sales)

with DAG("use_sales", schedule=sales):
    require_quality(sales, min_score=1) >> EmptyOperator(task_id="publish")


shards = checked("shards")


def obey(name):
    order = DATA / f"{name}.order"
    while order.read_text() == "wait":
        time.sleep(0.2)
    if order.read_text() == "die":
        os.kill(os.getpid(), signal.SIGKILL)


@task.dq_check(asset=shards)
def check_shard(shard):
    obey(f"shard{shard}")


with DAG("load_shards"):
    check_shard.expand(shard=[0, 1])

with DAG("use_shards", schedule=shards):
    require_quality(shards, min_score=1, on_block="fail") >> EmptyOperator(task_id="publish")


stock = checked("stock")

with DAG("load_stock"):
    work.override(task_id="load", outlets=[stock])() >> DQCheckOperator(task_id="check", asset=stock)

with DAG("use_stock"):
    require_quality(stock, min_score=1) >> EmptyOperator(task_id="publish")


raw, staging, mart = checked("raw"), Asset("staging"), checked("mart")

with DAG("build_raw"):
    DQCheckOperator(task_id="check", asset=raw, fail_on="never")

with DAG("build_staging", schedule=raw):
    work.override(task_id="build", inlets=[raw], outlets=[staging], post_execute=record_lineage(staging))()

with DAG("build_mart", schedule=staging):
    DQCheckOperator(task_id="check", asset=mart)

with DAG("use_mart", schedule=mart):
    require_quality(mart, min_score=0.95, upstream=True) >> EmptyOperator(task_id="publish")

with DAG("wait_for_mart"):
    gate = require_quality(mart, min_score=0.95, upstream=True, on_block="wait", poke_interval=3)
    gate >> EmptyOperator(task_id="publish")


late = checked("late")

with DAG("load_late"):
    DQCheckOperator(task_id="check", asset=late)

# Airflow fails a task that it queues again before the executor has reported its last poke, so none is very quick.
with DAG("sense", default_args={"poke_interval": 3}):
    DataQualitySensor(task_id="deferred", asset=late, min_score=1, deferrable=True)
    DataQualitySensor(task_id="rescheduled", asset=late, min_score=1, mode="reschedule", poke_interval=20)
    DataQualitySensor(task_id="landed", ruleset=RULES, data_path=DATA / "late.csv", deferrable=True, poke_interval=5)

with DAG("give_up"):
    # If a task resumes before its executor has reported the deferral, Airflow takes it for killed, and retries it.
    gate = require_quality("never_checked", min_score=1, on_block="wait", timeout="15s", poke_interval=3, retries=1)
    gate >> EmptyOperator(task_id="publish")


regions = Asset("regions")

# Airflow 3.2 lets any run have a partition key.
with DAG("load_region", schedule=sdk.PartitionedAtRuntime() if hasattr(sdk, "PartitionedAtRuntime") else None):
    path = f"{DATA}/region_{{{{ dag_run.partition_key }}}}.csv"
    DQCheckOperator(task_id="check", asset=regions, ruleset=RULES, data_path=path, fail_on="never")

with DAG("use_region", schedule=PartitionedAssetTimetable(assets=regions)):
    require_quality(regions, min_score=1) >> EmptyOperator(task_id="publish")


exports = AssetAlias("exports")

with DAG("load_export"):
    DQCheckOperator(task_id="check", asset=checked("export"), emit=False, outlets=[exports], fail_on="never")

with DAG("use_export", schedule=exports):
    require_quality(exports, min_score=1) >> EmptyOperator(task_id="publish")
    DQCheckOperator(task_id="check", asset=checked("digest"), inlets=[exports])


feed, summary = checked("feed"), checked("summary")


@task.dq_check(asset=feed, emit=False)
def check_feed():
    obey("feed")


with DAG("load_feed"):
    work.override(task_id="load", outlets=[feed])() >> check_feed()

with DAG("load_ticks"):
    ticks = checked("ticks")
    work.override(task_id="load")() >> task.dq_check(lambda: obey("ticks"), task_id="check", asset=ticks)()

with DAG("build_bars"):
    DQCheckOperator(task_id="check", asset=checked("bars"), upstream=ticks)

with DAG("use_bars"):
    require_quality("bars", min_score=1, upstream=True) >> EmptyOperator(task_id="publish")

with DAG("use_feed"):
    require_quality(feed, min_score=1) >> EmptyOperator(task_id="publish")

with DAG("summarise", schedule=feed):
    DQCheckOperator(task_id="check", asset=summary)

with DAG("use_summary"):
    gate = require_quality(summary, min_score=1, upstream=True, on_block="wait", poke_interval=5)
    gate >> EmptyOperator(task_id="publish")


# A table that grows by a day, and a report that is built from all of it. A run's id is its day.
visits = asset_quality(Asset("visits"), ruleset=RULES, data_path=DATA / "visits.csv")

with DAG("load_visits"):
    check = task.dq_check(asset=visits, partition_clause="day = '{{ run_id }}'", task_id="check")
    work.override(task_id="load")() >> check(lambda: obey("visits"))()

with DAG("use_visits"):
    require_quality(visits, poke_interval=3) >> EmptyOperator(task_id="publish")

with DAG("build_traffic"):
    work.override(task_id="load")() >> DQCheckOperator(task_id="check", asset=checked("traffic"), upstream=visits)
