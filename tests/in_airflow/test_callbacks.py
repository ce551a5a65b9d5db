import pytest
from support.dag_runs import airflow  # noqa: F401
from support.histories import fail_load, record, results

from dq_ledger import evaluate_gate
from dq_ledger.base.times import now


def codes(airflow, asset, **policy):
    return [reason.code for reason in evaluate_gate(asset, ledger=airflow.ledger, min_score=1, **policy).reasons]


def test_a_task_without_checks_carries_lineage(airflow):
    record(airflow.ledger, "bad", results(failed=1), asset="raw")
    airflow.define("""
        @task(post_execute=record_lineage("staging", upstream=["raw"]))
        def build():
            pass

        with DAG("d"):
            build() >> DQCheckOperator(
                task_id="check", asset="mart", upstream=["staging"], conn_id="warehouse", table="orders",
                rules=[{"column": "id", "check": "unique"}],
            )
    """)
    assert set(airflow.run("d").values()) == {"success"}
    edges = airflow.sql("SELECT asset, upstream, inferred FROM lineage_edges ORDER BY asset")
    assert edges == [("mart", "staging", False), ("staging", "raw", True)]
    assert (codes(airflow, "mart"), codes(airflow, "mart", upstream=True)) == ([], ["upstream"])


def test_a_failed_load_closes_the_gate_until_the_next_check(airflow):
    airflow.define("""
        @task(on_failure_callback=mark_unchecked("orders"))
        def load(ds=None):
            assert ds != "2024-01-06"

        with DAG("d"):
            load() >> DQCheckOperator(
                task_id="check", asset="orders", conn_id="warehouse", table="orders",
                rules=[{"column": "id", "check": "unique"}],
            )
    """)
    seen = []
    for day in ("2024-01-05", "2024-01-06", "2024-01-07"):
        airflow.run("d", day)
        seen.append(codes(airflow, "orders"))
    assert seen == [[], ["unchecked_update"], []]


def test_publishing_without_an_audit_fails_and_closes_the_gate(airflow):
    record(airflow.ledger, "earlier")
    airflow.define("""
        @task(post_execute=promote("orders"), outlets=[Asset("orders")])
        def publish():
            pass

        with DAG("d"):
            publish()
    """)
    assert airflow.run("d") == {"publish": "failed"}
    assert (codes(airflow, "orders"), airflow.events("orders")) == (["unchecked_update"], [])


def test_a_check_that_dies_closes_the_gate_until_its_own_rules_have_run(airflow):
    rules = airflow.folder / "rules.yaml"
    airflow.define("""
        source = {"asset": "orders", "conn_id": "warehouse", "table": "orders"}
        with DAG("d", default_args={"on_failure_callback": print}):
            DQCheckOperator(task_id="check", ruleset="rules.yaml", **source)

        with DAG("hourly"):
            DQCheckOperator(task_id="light", rules=[{"column": "id", "check": "not_null"}], **source)
    """)
    seen = []
    for day, (dag_id, check) in enumerate([("d", "unique"), ("d", "uniqe"), ("hourly", "uniqe"), ("d", "unique")], 1):
        rules.write_text(f"rules: [{{column: id, check: {check}}}]")
        airflow.run(dag_id, f"2024-01-0{day}")
        seen.append(codes(airflow, "orders"))
    assert seen == [[], ["incomplete"], ["incomplete"], []]
    assert print in airflow.dags["d"].get_task("check").on_failure_callback


@pytest.mark.parametrize(
    ("arguments", "reasons"),
    [
        ("partition='{{ no.such }}'", ["incomplete"]),
        ("partition_clause='{{ no.such }}', staged=True", []),
        ("partition_clause='id < 0'", ["blocked", "low_score"]),
    ],
)
def test_only_a_check_of_published_data_that_recorded_nothing_counts_as_dead(airflow, arguments, reasons):
    record(airflow.ledger, "earlier", on=0)
    airflow.define(f"""
        with DAG("d"):
            DQCheckOperator.partial(
                task_id="check", asset="orders", conn_id="warehouse", rules=[{{"column": "id", "check": "unique"}}],
                {arguments}
            ).expand(table=["orders"])
    """)
    assert airflow.run("d") == {"check[0]": "failed"}
    assert codes(airflow, "orders") == reasons


def test_a_dead_check_of_one_partition_holds_the_whole_asset_until_that_partition_is_checked(airflow):
    check = {"dag_id": "load", "task_id": "check"}

    def standing():
        [(status,)] = airflow.sql("SELECT status FROM asset_status")
        return status, codes(airflow, "orders"), codes(airflow, "orders", partition="us")

    record(airflow.ledger, "r1", partition="us", **check)
    fail_load(airflow.ledger, "r2", partition="eu", in_check=True, **check)
    record(airflow.ledger, "h1", ruleset="hourly")
    record(airflow.ledger, "r3", partition="us", **check)
    assert standing() == ("unchecked", ["incomplete"], [])
    record(airflow.ledger, "r4", partition="eu", **check)
    assert standing() == ("pass", [], [])


def test_a_retry_settles_a_death_that_was_reported_after_it_began(airflow):
    check, began = {"dag_id": "load", "task_id": "check"}, now()
    fail_load(airflow.ledger, "r1", in_check=True, **check)
    record(airflow.ledger, "r1", checked_at=began, **check)
    assert codes(airflow, "orders") == []
