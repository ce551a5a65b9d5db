"""Real dbt commands, recorded, and what gates make of them."""

import json
from contextlib import closing
from pathlib import Path

import duckdb
import pytest
from support.dag_runs import airflow  # noqa: F401
from support.peers import QUIET, run_dbt, setting, write_dbt_project

from dq_ledger import DataQualityError, DQError, connect, evaluate_gate, record, record_dbt
from dq_ledger.base.times import now
from dq_ledger.producers.dbt_artifacts import read_invocation

pytestmark = pytest.mark.service

SECRET = "ada@example.com"
PROJECT = {
    "seeds/raw.csv": f"id,status,email\n1,open,{SECRET}\n2,paid,\n",
    "models/staged.sql": "select * from {{ ref('raw') }}"
    "{% if var('fault', '') == 'twice' %} union all select * from {{ ref('raw') }}{% endif %}",
    "models/inlined.sql": "{{ config(materialized='ephemeral') }} select * from {{ ref('staged') }}",
    "models/untested.sql": "{{ config(materialized='table') }} select *"
    "{% if var('fault', '') == 'cast' %}, cast(email as int) as n{% endif %} from {{ ref('inlined') }}",
    "models/mart.sql": "select id from {{ ref('untested') }}",
    "tests/small_ids.sql": "select * from {{ ref('mart') }} where id > 9",
    "tests/nothing.sql": "select 1 where false",
    "models/schema.yml": """
seeds: [{name: raw, columns: [{name: id, data_tests: [not_null]}]}]
sources:
  - name: shop
    schema: main
    tables:
      - name: feed
        identifier: raw
        columns: [{name: id, data_tests: [{relationships: {arguments: {to: "ref('raw')", field: id}}}]}]
models:
  - name: staged
    columns:
      - {name: id, data_tests: [{unique: {config: {meta: {dq: {id: R7, name: once, owner: sales}}}}}, not_null]}
      - {name: email, data_tests: [{not_null: {config: {severity: warn}}}]}
  - {name: mart, columns: [{name: id, data_tests: [not_null]}]}
""",
}
TWICE = ["--vars", "{fault: twice}"]
COMMANDS = {
    "good": ["build"],
    "twice": ["build", *TWICE],
    "other_test": ["test", "--select", "not_null_staged_id", *TWICE],
    "downstream": ["build", "--select", "untested+", *TWICE],
    "mend_staged": ["build", "--select", "staged"],
    "cast": ["build", "--vars", "{fault: cast}"],
    "run": ["run"],
    "test": ["test"],
    "compile": ["compile"],
}


@pytest.fixture(scope="module")
def targets(tmp_path_factory):
    return run_dbt(tmp_path_factory.mktemp("dbt"), PROJECT, COMMANDS)


@pytest.fixture
def recorded(targets, ledger):
    return lambda *names, **options: [record_dbt(targets[name], ledger=ledger, **options) for name in names][-1]


@pytest.fixture
def faults(ledger):
    def ask(asset, **policy):
        return {(r.code, r.asset) for r in evaluate_gate(asset, ledger=ledger, min_score=0.9, **policy).reasons}

    return ask


def test_a_good_build_opens_gates_and_lineage_gates(recorded, faults, ledger):
    report = recorded("good")
    assert (report.blocked, report.unattached, list(report.without_results)) == (False, ["nothing"], ["untested"])
    assert {asset: (each.passed, each.warned) for asset, each in report.reports.items()} == {
        "raw": (1, 0), "shop.feed": (1, 0), "staged": (2, 1), "mart": (2, 0),
    }  # fmt: skip
    assert faults("mart", upstream=True) == set()
    views = connect(ledger)
    edges = views.sql("SELECT asset, upstream FROM lineage_edges WHERE NOT inferred ORDER BY 1").fetchall()
    assert edges == [("mart", "untested"), ("staged", "raw"), ("untested", "staged")]
    assert views.sql("SELECT rule_uid FROM rule_history WHERE rule = 'once'").fetchall() == [("R7",)]


def test_a_failed_test_closes_its_model_and_those_that_dbt_skipped(recorded, faults):
    report = recorded("good", "twice")
    assert (report.blocked_assets, report.reports["staged"]["once"].observed) == (["staged", "mart", "untested"], 2)
    assert faults("raw") == set()
    assert ("blocked", "staged") in faults("staged") and ("blocked", "mart") in faults("mart")
    with pytest.raises(DataQualityError, match="staged, mart"):
        report.raise_on_block()


def test_running_another_test_does_not_hide_a_failure(recorded, faults):
    assert recorded("good", "twice", "other_test").reports["staged"].failed_rules == ["once"]
    assert ("blocked", "staged") in faults("staged")


def test_a_model_built_from_bad_data_is_tainted_until_it_is_rebuilt(recorded, faults, targets, ledger):
    recorded("good", "twice", "downstream", "mend_staged")
    assert (faults("staged"), faults("mart"), faults("mart", upstream=True)) == (set(), set(), {("upstream", "staged")})
    record_dbt([targets["run"], targets["test"]], ledger=ledger)
    assert faults("mart", upstream=True) == set()


def test_a_database_error_leaves_no_cell_in_the_ledger(recorded, faults, targets, ledger):
    assert SECRET in (targets["cast"] / "run_results.json").read_text()
    report = recorded("good", "cast")
    assert report.blocked_assets == ["mart", "untested"] and faults("mart") and not faults("staged")
    assert SECRET not in json.dumps(report.to_dict())
    assert not any(SECRET in path.read_text() for path in Path(ledger.location).rglob("*.jsonl"))


def test_a_model_that_was_run_is_closed_until_it_is_tested(recorded, faults):
    recorded("good", "cast", "run")
    assert ("unchecked_update", "mart") in faults("mart")
    recorded("test")
    assert (faults("mart"), faults("mart", upstream=True)) == (set(), {("upstream", "staged")})


def test_the_command_takes_several_results_as_one_build(dq, targets, faults):
    ran = dq("record", "dbt", targets["test"], targets["run"] / "run_results.json", "--asset-name", "{schema}.{name}")
    assert (ran.status, faults("main.mart", upstream=True)) == (0, set())
    ran = dq("record", "dbt", targets["twice"] / "run_results.json", targets["twice"] / "manifest.json", "--json")
    assert (ran.status, ran.json["blocked_assets"]) == (1, ["staged", "mart", "untested"])


def test_recording_twice_makes_one_run(recorded, ledger):
    recorded("good", "good")
    assert connect(ledger).sql("SELECT passed FROM runs WHERE asset = 'mart'").fetchall() == [(2,)]


def test_what_is_no_build_is_refused_and_records_nothing(recorded, targets, ledger):
    results = json.loads((targets["good"] / "run_results.json").read_text())
    for arguments, message in (
        ([targets["compile"]], "`dbt compile`, which checks no data"),
        ([results], "give dbt's manifest.json too"),
        ([results, {"nodes": {}}], "the manifest lacks seed.shop.raw"),
        ([targets["good"] / "manifest.json"], "is not dbt's run_results.json"),
        ([results | {"results": []}, targets["good"]], "nothing to record"),
        ([targets["good"] / "absent.json"], "cannot be read"),
    ):
        with pytest.raises(DQError, match=message):
            record_dbt(*arguments, ledger=ledger)
    with pytest.raises(DQError, match="would both be the asset"):
        recorded("good", asset_name="{schema}.{table}")
    assert not Path(ledger.location).exists()


def test_an_earlier_builds_results_do_not_pass_for_todays(targets, ledger, faults, monkeypatch):
    for key in ("DAG_ID", "DAG_RUN_ID", "TASK_ID"):
        monkeypatch.setenv(f"AIRFLOW_CTX_{key}", "today")
    monkeypatch.setenv("AIRFLOW_CTX_LOGICAL_DATE", "2999-01-01T00:00:00+00:00")
    results = json.loads((targets["good"] / "run_results.json").read_text())
    results["metadata"]["generated_at"] = "2024-01-01T00:00:00Z"
    assert record_dbt(results, targets["good"], ledger=ledger).run_id == "today"
    assert faults("mart", max_age="1d") == {("stale", "mart")}


def test_in_airflow_the_results_join_the_run(airflow, targets):
    airflow.define(f"""
        import sys
        from airflow.providers.standard.operators.bash import BashOperator

        @task(outlets=[Asset("mart")])
        def in_python():
            record_dbt({str(targets["good"])!r}).raise_on_block()

        with DAG("dbt_build"):
            command = sys.exec_prefix + "/bin/dq record dbt {targets["good"]} --asset-name 'b.{{name}}'"
            in_python() >> BashOperator(task_id="in_bash", bash_command=command) >> require_quality(
                "mart", min_score=0.9, upstream=True, on_block="fail"
            )
    """)
    assert set(airflow.run("dbt_build").values()) == {"success"}
    assert airflow.sql("SELECT DISTINCT dag_id, run_id, task_id FROM task_runs ORDER BY 3") == [
        ("dbt_build", airflow.last.run_id, task) for task in ("in_bash", "in_python")
    ]
    assert [event["airflow.dq.result"]["passed"] for event in airflow.events("mart")] == [2]


LOADS = {
    "models/seen.sql": "select id from {{ source('shop', 'loads') }}",
    "models/grown.sql": "{{ config(materialized='incremental') }} select id from {{ source('shop', 'loads') }}",
    "models/kept.sql": "{{ config(materialized='incremental', full_refresh=false) }} select 1 as id",
    "models/schema.yml": """
sources:
  - name: shop
    schema: main
    config: {loaded_at_field: loaded, freshness: {warn_after: {count: 1, period: day}}}
    tables:
      - {name: loads, config: {freshness: {error_after: {count: 2, period: day}}}}
      - {name: slow, identifier: loads}
      - {name: absent}
models: [{name: grown, columns: [{name: id, data_tests: [not_null]}]}]
unit_tests:
  - name: passes_rows_on
    model: seen
    given: [{input: "source('shop', 'loads')", format: sql, rows: select 1 as id}]
    expect: {rows: [{id: 1}]}
""",
}


@pytest.fixture(scope="module")
def loads(tmp_path_factory):
    """Builds of a view and an incremental model, on a source that was last loaded three days ago."""
    folder = tmp_path_factory.mktemp("loads")
    with closing(duckdb.connect(folder / "shop.duckdb")) as database:
        database.execute("CREATE TABLE loads AS SELECT 1 AS id, now() - INTERVAL 3 DAY AS loaded")
    commands = {
        "first": ["build"],
        "more": ["build", "--exclude-resource-type", "unit_test"],
        "afresh": ["build", "--full-refresh"],
        "sample": ["build", "--sample", "1 day"],
        "last": ["run", "--select", "grown"],
        "freshness": ["source", "freshness"],
    }
    return run_dbt(folder, LOADS, commands)


@pytest.mark.parametrize("build", ["first", "more"])
def test_unit_tests_say_nothing_of_data(loads, ledger, build):
    report = record_dbt(loads[build], ledger=ledger)
    assert (list(report.reports), report.without_results["seen"]) == (["grown"], "built; it has no tests")


def test_a_build_of_a_sample_is_refused(loads, ledger):
    with pytest.raises(DQError, match="`dbt build --sample`, which builds tables without all their rows"):
        record_dbt(loads["sample"], ledger=ledger)


def test_views_incremental_models_and_full_refreshes_are_told_apart(loads):
    def kinds(*builds):
        relations = read_invocation([loads[name] for name in builds], loads["more"], "{name}").relations.values()
        return {r.asset: (r.view, r.incremental and not r.refreshed) for r in relations if "." not in r.asset}

    assert kinds("more") == {"seen": (True, False), "grown": (False, True), "kept": (False, True)}
    assert kinds("afresh") == kinds("afresh", "last") == kinds("more") | {"grown": (False, False)}


def load_source(ledger, *verdicts):
    for good in verdicts:
        record("shop.loads", {"complete": good}, ledger=ledger)


def test_a_view_is_judged_by_its_source_as_that_is_now(loads, ledger):
    load_source(ledger, True)
    record_dbt(loads["first"], ledger=ledger)
    record("seen", {"signed_off": True}, ledger=ledger)
    load_source(ledger, True, False)
    assert (lineage_faults(ledger, "seen"), lineage_faults(ledger, "grown")) == ({"shop.loads"}, set())
    load_source(ledger, True)
    assert lineage_faults(ledger, "seen") == set()


def test_an_incremental_model_keeps_its_taint_until_a_full_refresh(loads, ledger):
    load_source(ledger, False)
    record_dbt(later(loads["first"]), loads["first"], ledger=ledger)
    load_source(ledger, True)
    record_dbt(later(loads["more"]), loads["more"], ledger=ledger)
    assert lineage_faults(ledger, "grown")
    record_dbt(later(loads["afresh"]), loads["afresh"], ledger=ledger)
    assert lineage_faults(ledger, "grown") == set()


def lineage_faults(ledger, asset):
    """The assets that close a lineage gate."""
    return {each.asset for each in evaluate_gate(asset, ledger=ledger, upstream=True).reasons}


def later(target):
    """The results, as if dbt had run just now."""
    results = json.loads((target / "run_results.json").read_text())
    return results | {"metadata": results["metadata"] | {"generated_at": now().isoformat()}, "elapsed_time": 0}


def test_source_freshness_is_recorded_beside_the_tests(loads, ledger, faults):
    report = record_dbt(loads["freshness"] / "sources.json", ledger=ledger)
    results = {asset: each["dbt_freshness"] for asset, each in report.freshness.items()}
    assert {asset: (each.status, each.expected, each.observed // 86_400) for asset, each in results.items()} == {
        "shop.loads": ("fail", "<= 2 days", 3), "shop.slow": ("warn", "<= 1 day", 3),
    }  # fmt: skip
    assert report.blocked_assets == ["shop.loads"] and faults("shop.loads")
    unread = json.loads((loads["freshness"] / "sources.json").read_text())
    unread["results"] = [{"unique_id": "source.shop.shop.absent", "status": "runtime error", "error": SECRET}]
    report = record_dbt(unread, loads["freshness"], ledger=ledger)
    assert report.blocked_assets == ["shop.absent"] and SECRET not in json.dumps(report.to_dict())
    both = record_dbt(loads["freshness"], ledger=ledger)
    assert (len(both.freshness), list(both.without_results)) == (2, ["grown"])


def edited(target, **statuses):
    """The results with other statuses, by the start of a node's name."""
    results = json.loads((target / "run_results.json").read_text())
    for result in results["results"]:
        for name, status in statuses.items():
            result["status"] = status if result["unique_id"].split(".")[2].startswith(name) else result["status"]
    return results, target


def test_a_model_that_was_built_with_a_warning_is_built(targets, ledger, faults):
    assert not record_dbt(*edited(targets["good"], mart="warn"), ledger=ledger).blocked
    assert faults("mart", upstream=True) == set()


@pytest.mark.parametrize("tests", ["skipped", "reused"])
@pytest.mark.parametrize("before", ["good", "twice"])
def test_a_model_that_was_reused_is_as_it_was(recorded, targets, ledger, faults, before, tests):
    recorded(before)
    was = faults("staged")
    again = edited(targets["mend_staged"], staged="reused", once=tests, unique=tests, not_null=tests)
    again[0]["results"].append({"unique_id": "seed.shop.raw", "status": "success"})
    report = record_dbt(*again, ledger=ledger)
    assert "staged" not in report.reports | report.without_results
    assert faults("staged") == was and bool(was) == (before == "twice")


def test_as_the_callback_of_cosmos_it_records_each_task(airflow, tmp_path, monkeypatch, faults):
    for name, value in QUIET.items():
        monkeypatch.setenv(name, value)
    twice = "select 1 as id union all select 1"
    schema = "models: [{name: twice, columns: [{name: id, data_tests: [unique]}]}]"
    profile = f"shop: {{target: t, outputs: {{t: {{type: duckdb, path: {tmp_path}/shop.duckdb}}}}}}"
    write_dbt_project(tmp_path / "shop", {"models/twice.sql": twice, "models/s.yml": schema, "profiles.yml": profile})
    airflow.define(f"""
        from cosmos import DbtDag, ExecutionConfig, InvocationMode, ProfileConfig, ProjectConfig, RenderConfig

        dbt = dict(dbt_executable_path="{Path(setting("DQ_TEST_DBT_PYTHON")).with_name("dbt")}")
        dbt |= dict(invocation_mode=InvocationMode.SUBPROCESS)
        dag = DbtDag(
            dag_id="shop",
            project_config=ProjectConfig("{tmp_path}/shop", install_dbt_deps=False),
            profile_config=ProfileConfig("shop", "t", profiles_yml_filepath="{tmp_path}/shop/profiles.yml"),
            execution_config=ExecutionConfig(**dbt),
            render_config=RenderConfig(**dbt, emit_datasets=False),
            operator_args={{"callback": record_dbt}},
        )
    """)
    assert airflow.run("shop") == {"twice.run": "success", "twice.test": "failed"}
    assert airflow.sql("SELECT asset, run_id, task_id, failed FROM task_runs") == [
        ("twice", airflow.last.run_id, "twice.test", 1)
    ]
    assert faults("twice")
