import json
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from freezegun import freeze_time

from dq_ledger import DataQualityError, DQError, SourceError, connect, evaluate_gate, run_checks
from dq_ledger.lineage.naming import dataset_of


def rules(*each, **keys):
    return {"name": "orders", "rules": list(each), **keys}


UNIQUE = {"column": "id", "check": "unique"}
GOOD, BAD = [{"id": 1}, {"id": 2}], [{"id": 1}, {"id": 1}]


def test_the_score_weighs_rules_and_leaves_out_trials_and_skipped_ones():
    missing = [
        {**UNIQUE, "name": "fails", "weight": 2},
        {**UNIQUE, "name": "warns", "severity": "warn"},
        {**UNIQUE, "name": "errs", "column": "absent"},
        {**UNIQUE, "name": "trial", "enforce": False},
        {**UNIQUE, "name": "unreviewed", "confidence": "observed"},
    ]
    report = run_checks(rules({"column": "id", "check": "not_null", "weight": 6}, *missing), BAD)
    assert report.score == 1 - (2 + 0.25 + 1) / 10
    assert (report.passed, report.warned, report.failed, report.errored, report.skipped) == (1, 1, 1, 1, 1)
    assert (report.failed_rules, report.warned_rules, report.awaiting_review) == (["fails", "errs"], ["warns"], 1)


def test_a_run_of_trials_has_no_score_and_blocks_nothing():
    report = run_checks(rules({**UNIQUE, "enforce": False}), BAD)
    assert (report.score, report.blocked, report["id_unique"].status) == (None, False, "fail")


def test_only_raise_on_block_raises():
    with pytest.raises(DataQualityError, match="id_unique") as raised:
        run_checks(rules(UNIQUE), BAD).raise_on_block()
    assert raised.value.report.failed == 1
    with pytest.raises(SourceError, match="absent"):
        run_checks(rules(UNIQUE), "absent.csv", fail_on="never").raise_on_block()


def test_the_report_has_its_jsons_keys_as_attributes(ledger):
    report = run_checks(rules(UNIQUE), BAD, asset="orders", ledger=ledger, run_id="r1")
    as_json = json.loads(json.dumps(report.to_dict()))
    [result] = as_json.pop("results")
    assert (as_json.pop("slices"), report.slices) == ([], ())
    assert as_json == {key: getattr(report, key) for key in as_json}
    assert result == {key: getattr(report.results[0], key) for key in result}


@pytest.mark.parametrize(
    ("value", "observed", "text"),
    [
        (2**62 + 1, 2**62 + 1, str(2**62 + 1)),
        (Decimal("12345678901234567890.30"), 1.2345678901234567e19, "12345678901234567890.30"),
        (float("inf"), "inf", "inf"),
        (datetime(2024, 1, 5, tzinfo=UTC), "2024-01-05T00:00:00+00:00", "2024-01-05T00:00:00+00:00"),
    ],
)
def test_what_json_would_round_or_lose_is_kept_exactly_as_text(ledger, value, observed, text):
    bound = "2020-01-01" if isinstance(value, datetime) else 0
    greatest = rules({"column": "x", "check": "max", "condition": {"geq_to": bound}})
    [result] = run_checks(greatest, [{"x": value}], asset="orders", ledger=ledger).results
    assert (result.observed, result.observed_text) == (observed, text)
    assert connect(ledger).sql("SELECT observed_text FROM rule_history").fetchall() == [(text,)]


def test_a_later_attempt_supersedes_but_another_partition_is_pooled(ledger):
    def check(rows, **options):
        run_checks(rules(UNIQUE), rows, asset="orders", ledger=ledger, run_id="r1", **options)
        return [run.score for run in evaluate_gate("orders", ledger=ledger, min_score=1).window]

    assert [check(BAD), check(GOOD), check(BAD, partition="eu"), check(GOOD, partition="eu")] == [[0], [1], [0.5], [1]]


@freeze_time("2024-03-01")
def test_as_of_is_never_in_the_future(ledger):
    report = run_checks(rules(UNIQUE), GOOD, asset="orders", ledger=ledger, as_of="2030-01-01")
    assert report.task_run.as_of == datetime(2024, 3, 1, tzinfo=UTC)


def test_a_partition_is_as_fresh_as_it_was_in_its_own_time():
    fresh, rows = rules({"column": "at", "check": "freshness", "max_age": "2h"}), [{"at": "2024-01-05T23:00:00"}]
    assert run_checks(fresh, rows, as_of="2024-01-06", partition="2024-01-05").results[0].observed == 3600
    assert run_checks(fresh, rows, as_of="2024-01-06").blocked


def test_a_password_in_the_source_or_the_asset_is_not_recorded(ledger, tmp_path):
    url = "postgresql+psycopg://ann:hunter2@127.0.0.1:9/shop"
    report = run_checks(rules(UNIQUE), url, table="orders", asset=f"{url}/orders", ledger=ledger)
    stored = "".join(f"{path}{path.read_text()}" for path in (tmp_path / "ledger").rglob("*") if path.is_file())
    assert (report.errored, report.position) == (1, 2) and "hunter2" not in stored


def test_a_wrong_argument_is_named():
    with pytest.raises(DQError, match="fail_on"):
        run_checks(rules(UNIQUE), GOOD, fail_on="always")
    with pytest.raises(DQError, match="a ruleset is"):
        run_checks([UNIQUE], GOOD)


@pytest.mark.parametrize("check", [{"check": "null_ratio"}, {"check": "not_null", "measure": "ratio"}])
def test_a_percentage_in_place_of_a_ratio_is_refused(check):
    with pytest.raises(DQError, match="write 5% as"):
        run_checks(rules({"column": "id", "condition": {"leq_to": 5}, **check}), GOOD)


def test_a_template_that_nothing_renders_is_its_rules_error_and_never_a_pass():
    rows, rule = [{"id": None, "day": "2024-01-05"}], {"column": "id", "check": "not_null"}
    wheres = ["day = '{{ ds }}'", "day = '{{macros.ds_add(ds, -7)}}'", "day <> '{{1,2},{a,b}}'"]
    rules = {"name": "r", "rules": [{**rule, "name": f"n{n}", "where": where} for n, where in enumerate(wheres)]}
    report = run_checks(rules, rows)
    assert [result.status for result in report.results] == ["error", "error", "fail"]
    assert "its where has the template {{ ds }}" in report["n0"].message
    with pytest.raises(DQError, match="only an Airflow task renders"):
        run_checks({"name": "r", "allow_empty": True, "rules": [rule]}, rows, where=wheres[0])


@pytest.mark.parametrize("ending", ["/d&password=hunter2", "/d;jsessionid=hunter2", "/d#hunter2", "/d?code=hunter2"])
@pytest.mark.parametrize("scheme", ["postgresql", "https"])
def test_no_part_of_a_malformed_url_names_the_dataset(scheme, ending):
    assert "hunter2" not in str(dataset_of(f"{scheme}://127.0.0.1:9{ending}", "orders"))


@pytest.mark.parametrize(
    ("keys", "closes"),
    [
        ({"sql": "x > 0"}, True),
        ({"sql": "quantile_cont(x, 0.5) > 0"}, False),
        ({"sql": "count_if(x > 0) > 0", "group_by": "shop"}, False),
    ],
)
def test_a_pass_on_the_table_closes_a_days_fault_only_if_each_row_was_tested(ledger, tmp_path, keys, closes):
    ruleset, path = rules({"check": "expression", **keys}), tmp_path / "orders.csv"
    path.write_text("shop,day,x\na,1,-1\na,2,5\na,2,5\n")
    assert run_checks(ruleset, path, where="day = 1", asset="orders", ledger=ledger).blocked
    if closes:
        path.write_text("shop,day,x\na,1,1\na,2,5\na,2,5\n")
    assert not run_checks(ruleset, path, asset="orders", ledger=ledger, recheck=False).blocked
    assert evaluate_gate("orders", ledger=ledger).open is closes
