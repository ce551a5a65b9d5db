import json

import pytest
from airflow.sdk import DAG, Asset
from support.dag_runs import airflow  # noqa: F401

from dq_ledger import DQCheckOperator, DQError, RuleError, asset_quality

NOT_NULL = {"column": "id", "check": "not_null"}
ON_ORDERS = {"task_id": "check", "conn_id": "warehouse", "table": "orders", "rules": [NOT_NULL]}


def check_dag(airflow, **arguments):
    airflow.define(f"with DAG('d'):\n    DQCheckOperator(**{ON_ORDERS | arguments!r})")


def test_templates_in_rules_are_rendered_and_the_definition_stays_the_same(airflow):
    rules = [
        {"name": "today", "check": "row_count", "where": "day = '{{ ds }}'", "condition": {"geq_to": 1}},
        {"name": "braces", "column": "status", "check": "not_matches", "pattern": "[{#]"},
    ]
    check_dag(airflow, rules=None, ruleset={"name": "daily", "rules": rules})
    for day in ("2024-01-05", "2024-01-06"):
        assert airflow.run("d", day) == {"check": "success"}
    history = airflow.sql(
        "SELECT observed, rule_uid, definition FROM rule_history WHERE rule = 'today' ORDER BY position"
    )
    assert [row[0] for row in history] == [3, 1]
    assert history[0][1:] == history[1][1:]


def test_a_mapped_check_pools_into_one_run_and_emits_for_each_instance(airflow):
    airflow.define("""
        with DAG("d"):
            DQCheckOperator.partial(
                task_id="check", asset=Asset("orders"), conn_id="warehouse", table="orders",
                rules=[{"column": "email", "check": "not_null"}],
            ).expand(partition_clause=["day = '{{ ds }}'", "day = '2024-01-06'", "day = '2024-01-08'"])
    """)
    assert [outlet.name for outlet in airflow.dags["d"].get_task("check").outlets] == ["orders"]
    assert airflow.run("d") == {"check[0]": "success", "check[1]": "success", "check[2]": "failed"}
    assert airflow.sql("SELECT passed, failed, blocked FROM runs") == [(2, 1, True)]
    assert sorted(extra["airflow.dq.result"]["rows"] for extra in airflow.events("orders")) == [1, 3]


def test_a_retry_supersedes_the_attempt_before_it(airflow):
    airflow.define("""
        from datetime import timedelta

        @task.dq_check(conn_id="warehouse", table="orders", retries=1, retry_delay=timedelta(0))
        def check(ti=None):
            return [DQRule(column="email" if ti.try_number == 1 else "id", check="not_null")]

        with DAG("d"):
            check()
    """)
    assert airflow.run("d") == {"check": "success"}
    attempts = airflow.sql("SELECT try_number, score, superseded FROM task_runs ORDER BY position")
    assert attempts == [(1, 0, True), (2, 1, False)]


def test_a_function_may_return_the_data_or_its_path(airflow, tmp_path):
    (tmp_path / "in.csv").write_text("id\n1\n2\n3\n")
    airflow.define(f"""
        @task.dq_check(rules=[{NOT_NULL}])
        def check(data):
            return data

        with DAG("d"):
            check.override(task_id="rows")([{{"id": 1}}, {{"id": None}}])
            check.override(task_id="file")({str(tmp_path / "in.csv")!r})
    """)
    assert airflow.run("d") == {"rows": "failed", "file": "success"}
    assert airflow.sql("SELECT asset, rows FROM task_runs ORDER BY asset") == [("d/file", 3), ("d/rows", 2)]


def test_a_ruleset_may_come_from_another_task(airflow):
    airflow.define(f"""
        @task
        def choose():
            return {{"name": "chosen", "rules": [{NOT_NULL}]}}

        with DAG("d"):
            DQCheckOperator(task_id="check", conn_id="warehouse", table="orders", ruleset=choose())
    """)
    assert airflow.run("d")["check"] == "success"
    assert airflow.xcom("check")["ruleset"] == "chosen"


def test_files_are_recorded_under_their_unrendered_path(airflow, tmp_path):
    (tmp_path / "2024-01-05.csv").write_text("id\n1\n")
    path = f"{tmp_path}/{{{{ ds }}}}.csv"
    check_dag(airflow, conn_id=None, table=None, data_path=path)
    assert airflow.run("d") == {"check": "success"}
    assert airflow.xcom("check")["asset"] == path


@pytest.mark.parametrize(("wrong", "named"), [({"table": "ordres"}, "ordres"), ({"conn_id": "nowhere"}, "nowhere")])
def test_an_unreachable_source_is_recorded_and_fails_whatever_fail_on_says(airflow, wrong, named):
    check_dag(airflow, fail_on="never", **wrong)
    assert airflow.run("d") == {"check": "failed"}
    [(status, message)] = airflow.sql("SELECT status, message FROM rule_history")
    assert status == "error" and named in message


def test_a_result_that_cannot_be_recorded_fails_the_task_and_emits_nothing(airflow, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("AIRFLOW__DQ__RESULTS_PATH", str(tmp_path / "file" / "ledger"))
    airflow.define(f"with DAG('d'):\n    DQCheckOperator(asset=Asset('orders'), **{ON_ORDERS})")
    assert airflow.run("d") == {"check": "failed"}
    assert airflow.events("orders") == []


def test_no_cell_or_secret_reaches_the_ledger_xcom_or_event(airflow, tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW_VAR_API_SECRET", "hunter2-of-variable")
    airflow.define("""
        with DAG("d"):
            DQCheckOperator(
                task_id="check", asset=Asset("mysql://ann:hunter2@db:3306/shop/orders"), conn_id="warehouse",
                table="orders", partition_clause="status <> '{{ var.value.api_secret }}'", fail_on="never",
                rules=[{"column": "email", "check": "matches", "pattern": "^z"}],
            )
    """)
    assert airflow.run("d") == {"check": "success"}
    [event] = airflow.events("mysql://ann:hunter2@db:3306/shop/orders")
    stored = "".join(f"{path}{path.read_text()}" for path in (tmp_path / "ledger").rglob("*") if path.is_file())
    everything = stored + json.dumps([event, airflow.xcom("check")])
    assert event["airflow.dq.result"]["failed"] == 1
    assert "hunter2" not in everything and "@example.com" not in everything


def test_the_log_has_a_table_of_results(airflow, capfd, caplog):
    check_dag(airflow, rules=[NOT_NULL, {"column": "email", "check": "not_null"}])
    airflow.run("d")
    logged = " ".join((caplog.text + "".join(capfd.readouterr())).split())
    assert "status rule observed expected message" in logged and "FAIL email_not_null 1" in logged


def test_the_asset_is_an_outlet_unless_it_would_trigger_its_own_dag():
    orders = asset_quality(Asset("orders"), ruleset="orders.yaml", conn_id="warehouse", table="orders")
    with DAG("producer"):
        assert DQCheckOperator(task_id="plain", asset=orders).outlets == [orders]
        assert DQCheckOperator(task_id="named", asset=orders, outlets=[Asset("orders")]).outlets == [Asset("orders")]
        assert DQCheckOperator(task_id="quiet", asset=orders, emit=False).outlets == []
        assert DQCheckOperator(task_id="staged", asset=orders, staged=True).outlets == []
    for schedule in (Asset("other") | Asset("orders"), Asset.ref(uri=orders.uri)):
        with DAG("consumer", schedule=schedule):
            assert DQCheckOperator(task_id="check", asset=orders).outlets == []


def test_a_file_does_not_take_the_assets_database_connection():
    orders = asset_quality(Asset("orders"), ruleset="orders.yaml", conn_id="warehouse", table="orders")
    check = DQCheckOperator(task_id="check", asset=orders, data_path="orders.csv")
    assert (check.conn_id, check.table, check.ruleset) == (None, None, "orders.yaml")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rules": None}, "give ruleset= or rules="),
        ({"ruleset": "orders.yaml"}, "not both"),
        ({"table": None}, "say what to check"),
        ({"conn_id": None}, "needs a conn_id"),
        ({"data_path": "orders.csv"}, "not both"),
        ({"fail_on": "errors"}, "must be 'error', 'warn' or 'never'"),
    ],
)
def test_wrong_arguments_are_refused_when_the_dag_is_parsed(change, message):
    with pytest.raises(DQError, match=message):
        DQCheckOperator(**ON_ORDERS | change)


def test_wrong_rules_are_refused_when_the_dag_is_parsed():
    with pytest.raises(RuleError, match="did you mean 'not_null'"):
        DQCheckOperator(**ON_ORDERS | {"rules": [{"column": "id", "check": "notnull"}]})


def test_data_that_blocks_is_not_retried_without_retry_on_failure(airflow):
    airflow.define("""
        with DAG("d", default_args={"retries": 1, "retry_delay": 0}):
            DQCheckOperator(
                task_id="check", conn_id="warehouse", table="orders", retry_on_failure=False,
                rules=[{"column": "email", "check": "not_null"}],
            )
    """)
    assert (airflow.run("d"), airflow.sql("SELECT try_number FROM task_runs")) == ({"check": "failed"}, [(1,)])


@pytest.mark.parametrize("task", ["DQCheckOperator(task_id='check', asset=orders)", "check()"])
def test_a_check_goes_by_its_assets_slices_and_tells_of_them_all(airflow, task):
    airflow.define(f"""
        from datetime import timedelta

        rules = {{"name": "orders", "rules": [{{"column": "email", "check": "not_null"}}]}}
        where = {{"conn_id": "warehouse", "table": "orders", "by": "day", "lookback": timedelta(3)}}
        orders = asset_quality(Asset("orders"), ruleset=rules, **where)

        @task.dq_check(asset=orders)
        def check(): ...

        with DAG("d"):
            {task}
    """)
    assert airflow.run("d", "2024-01-09") == {"check": "failed"}
    told = airflow.xcom("check")
    assert (told["slices"], told["rows"], told["blocked"]) == (["2024-01-06", "2024-01-07", "2024-01-08"], 3, True)
    assert airflow.sql("SELECT task_runs, failed FROM runs") == [(3, 1)]
    airflow.execute("UPDATE orders SET email = 'a'; INSERT INTO orders (day, email) VALUES ('2024-01-09', 'b')")
    assert airflow.run("d", "2024-01-10") == {"check": "success"}
    assert [extra["airflow.dq.result"]["slices"] for extra in airflow.events("orders")] == [["2024-01-09"]]
    assert airflow.sql("SELECT count(*) FROM open_faults") == [(0,)]
