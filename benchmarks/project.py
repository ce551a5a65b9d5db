"""Time `dq init`, `dq review` and `dq run` on a schema of many small tables, and what `[dq] attach` adds to a parse.

python -m benchmarks.project [--tables 300] [--url postgresql+psycopg://...]

Each table has 30 days of rows. The parse is timed in a new process.
"""

import argparse
import sys
from contextlib import nullcontext
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from uuid import uuid4

from sqlalchemy import create_engine, text

from benchmarks.services import postgres
from benchmarks.timing import output_of, timed

# Each table has 30 days of 100 rows, and refers to the first.
TABLE = """CREATE TABLE {schema}.{name} AS SELECT i AS id, CURRENT_DATE - 30 + i / 100 AS day, i % 50 AS customer_id,
    (ARRAY['web', 'shop', 'phone'])[1 + i % 3] AS channel, 10 + random() * 90 AS amount, md5(i::text) AS note
FROM generate_series(0, 2999) i"""
DAG_FILE = """
from airflow.sdk import DAG, Asset, task

with DAG("load", schedule=[Asset("customers")]):
    for number in range(1, 4):
        task(lambda: None, task_id=f"load_{number}", outlets=[Asset(f"facts_{number}")])()
"""
# As in Airflow's DAG processor: a new process for the file, in which nothing of the project is loaded yet.
PARSE = """
import sys, time
from airflow import settings
from airflow.dag_processing.dagbag import DagBag

policy = settings.dag_policy

def timed_policy(dag):
    began = time.process_time()
    policy(dag)
    print("policy", time.process_time() - began, len(dag.tasks))

settings.dag_policy = timed_policy
DagBag(sys.argv[1])
"""


def commands(url, folder, count):
    schema, engine = f"bench_{uuid4().hex[:8]}", create_engine(url, isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        connection.execute(text(f"CREATE SCHEMA {schema}"))
        try:
            for name in ("customers", *(f"facts_{number}" for number in range(1, count))):
                connection.execute(text(TABLE.format(schema=schema, name=name)))
            steps = {
                "init": (url, "--schema", schema, "-o", folder),
                "review": (folder / "dq.yaml", "--accept-all"),
                "run": ("facts_1", "facts_2", "facts_3", "--project", folder, "--ledger", folder / "ledger"),
            }
            for name, arguments in steps.items():
                command = [Path(sys.executable).with_name("dq"), name, *arguments]
                taken = timed(lambda command=command: output_of(command, {}))[1]
                print(f"dq {name}, {3 if name == 'run' else count} tables: {taken.clock:.1f} s", flush=True)
        finally:
            connection.execute(text(f"DROP SCHEMA {schema} CASCADE"))
    lines = max(len(file.read_text().splitlines()) for file in folder.glob("rules/*"))
    print(f"The longest rule file has {lines} lines")


def parse(folder, rounds=3):
    (folder / "dags.py").write_text(DAG_FILE)
    env = {"AIRFLOW_HOME": str(folder / "airflow"), "AIRFLOW__DQ__PROJECT": str(folder / "dq.yaml")}
    env |= {"AIRFLOW__CORE__LOAD_EXAMPLES": "False", "AIRFLOW__DQ__ATTACH": "enforce"}
    outputs = [output_of([sys.executable, "-c", PARSE, folder / "dags.py"], env) for _ in range(rounds)]
    found = [line.split() for each in outputs for line in each.splitlines() if line.startswith("policy ")]
    assert [tasks for *_, tasks in found] == ["7"] * rounds
    print(f"The policy adds 3 checks and a gate in {median(float(each[1]) for each in found) * 1000:.1f} ms of CPU")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=300)
    parser.add_argument("--url", help="A running Postgres. By default, one is started.")
    given = parser.parse_args()
    with TemporaryDirectory() as folder, nullcontext() if given.url else postgres() as server:
        commands(given.url or server.url, Path(folder), given.tables)
        parse(Path(folder))


if __name__ == "__main__":
    main()
