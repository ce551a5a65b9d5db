from datetime import UTC, datetime, timedelta
from itertools import islice

import pytest
from airflow.sdk import DAG, CronDataIntervalTimetable, DeltaDataIntervalTimetable
from freezegun import freeze_time
from support.dag_runs import airflow  # noqa: F401

from dq_ledger.airflow.internals import next_runs

FRIDAY = datetime(2024, 1, 5, 7, tzinfo=UTC)
CHECK = "DQCheckOperator(task_id='check', asset='orders', conn_id='warehouse', table='orders', rules=[{'column': 'id', 'check': 'not_null'}]"  # noqa: E501


@pytest.mark.parametrize(
    ("schedule", "days"),
    [
        ("0 6 * * 1-5", [8, 9]),
        (CronDataIntervalTimetable("0 6 * * 1-5", "UTC"), [8, 9]),
        (timedelta(days=2), [7, 9]),
        (DeltaDataIntervalTimetable(timedelta(days=2)), [7, 9]),
        (None, []),
        ("@once", []),
        ("@continuous", []),
    ],
)
def test_loads_are_due_by_the_timetable(schedule, days):
    dag = DAG("d", schedule=schedule, start_date=datetime(2023, 1, 1), max_active_runs=1)
    later = (each for each in next_runs(dag, FRIDAY) if each > FRIDAY)
    assert [each.day for each in islice(later, 2)] == days


@pytest.mark.parametrize(("before", "status"), [("task(lambda: 1, task_id='load')() >> ", "overdue"), ("", "pass")])
def test_only_a_dag_that_loads_the_asset_sets_its_pace(airflow, before, status):
    airflow.define(f"with DAG('d', schedule='@daily'):\n    {before}{CHECK})")
    assert set(airflow.run("d").values()) == {"success"}
    assert airflow.sql("SELECT status FROM asset_status") == [("pass",)]
    with freeze_time(datetime.now(UTC) + timedelta(days=2, minutes=1)):
        assert airflow.sql("SELECT status FROM asset_status") == [(status,)]


def test_a_check_that_finds_nothing_new_alerts_once(airflow, tmp_path):
    told = tmp_path / "told"
    airflow.define(
        f"def tell(context):\n    with open({str(told)!r}, 'a') as file:\n        print(context['dq'].headline, file=file)\n"  # noqa: E501
        f"with DAG('d'):\n    {CHECK}, every='0.001s', on_fail=tell)"
    )
    for day in ("2024-01-05", "2024-01-06", "2024-01-07"):
        airflow.run("d", day)
    assert told.read_text() == "orders is overdue\n"
