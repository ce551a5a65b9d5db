"""Load one day of New York's flights and check it; report delays only while no day has a fault."""

from pathlib import Path

from airflow.providers.duckdb.hooks.duckdb import DuckDBHook
from airflow.sdk import DAG, Asset, Variable, task

from dq_ledger import DQCheckOperator, asset_quality, require_quality

flights = asset_quality(Asset("flights"), ruleset="flights.yaml", conn_id="warehouse", table="flights")


@task
def load(ds=None):
    day = "SELECT *, make_date(year, month, day) AS date FROM read_csv($file, nullstr = 'NA') WHERE date = $day"
    arguments = {"file": Variable.get("flights_csv"), "day": ds}
    with DuckDBHook(duckdb_conn_id="warehouse").get_conn() as warehouse:
        warehouse.execute(f"CREATE TABLE IF NOT EXISTS flights AS {day} LIMIT 0", arguments)
        warehouse.execute("DELETE FROM flights WHERE date = ?", [ds])
        # On this day, the export comes twice.
        for _ in range(2 if ds == "2013-02-06" else 1):
            warehouse.execute(f"INSERT INTO flights {day}", arguments)


@task
def publish():
    delays = "SELECT date, round(avg(dep_delay), 1) FROM flights GROUP BY date ORDER BY date"
    rows = DuckDBHook(duckdb_conn_id="warehouse").get_records(delays)
    Path(Variable.get("report_csv")).write_text("date,mean_delay\n" + "".join(f"{day},{mean}\n" for day, mean in rows))


with DAG("load_flights"):
    load() >> DQCheckOperator(task_id="check", asset=flights, partition_clause="date = '{{ ds }}'")

with DAG("delay_report", schedule=flights):
    require_quality(flights) >> publish()
