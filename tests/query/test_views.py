import os
import random
import subprocess
import sys
from datetime import timedelta
from fractions import Fraction

import duckdb
import pytest
from support.histories import day, record, result, results
from support.views import column, file_of, query, reseal

from dq_ledger import LedgerError, connect, evaluate_gate, revoke_waiver, waive
from dq_ledger.ledger.history import History, pool
from dq_ledger.ledger.runs import Lineage, LoadFailure, Pin
from dq_ledger.query.database import view_names


def test_an_absent_ledger_has_empty_views_and_is_not_created(tmp_path):
    connection = connect(tmp_path / "nowhere")
    views = view_names(connection)
    assert {"rule_history", "task_runs", "runs", "asset_scores", "asset_status", "gate_decisions"} < set(views)
    for view in (*views, "rolling_scores(5)"):
        assert connection.sql(f"FROM {view}").fetchall() == []
    assert not (tmp_path / "nowhere").exists()


def test_a_retry_supersedes_its_attempt_and_keeps_the_runs_place(ledger):
    record(ledger, "r1", results(blocking=2), on=5, task_id="a")
    record(ledger, "r1", results(failed=1, of=10), on=5, task_id="b")
    record(ledger, "r1", on=1, task_id="a")
    assert column(ledger, "SELECT superseded FROM task_runs ORDER BY position") == [True, False, False]
    assert query(ledger, "SELECT as_of, position, score, blocked, passed, failed FROM runs") == [
        (day(5), 3, 29 / 30, False, 29, 1)
    ]
    assert query(ledger, "SELECT superseded, count(*) FROM rule_history GROUP BY 1 ORDER BY 1") == [
        (False, 30),
        (True, 20),
    ]


def test_a_staged_task_run_is_in_no_run_and_supersedes_only_staged_ones(ledger):
    record(ledger, "r1", on=1)
    record(ledger, "r1", results(blocking=1), on=2, staged=True)
    record(ledger, "r1", results(failed=1), on=2, staged=True)
    assert column(ledger, "SELECT superseded FROM task_runs ORDER BY position") == [False, True, False]
    assert query(ledger, "SELECT as_of, score FROM runs") == [(day(1), 1)]
    record(ledger, "r1", results(failed=1), on=2, promotes=3)
    assert column(ledger, "SELECT superseded FROM task_runs ORDER BY position") == [True, True, True, False]
    assert query(ledger, "SELECT as_of, score FROM runs") == [(day(2), 0.95)]


def test_the_mean_of_1_and_09_and_095_meets_095(ledger):
    for number, failed in enumerate([0, 2, 1]):
        record(ledger, f"r{number}", results(failed=failed), on=number)
    for view in ("asset_scores", "asset_status"):
        assert query(ledger, f"SELECT mean_last_3 >= 0.95, mean_7d FROM {view} WHERE run_id = 'r2'") == [(True, 0.95)]


def test_scores_and_means_of_a_random_history_are_correctly_rounded(memory_ledger):
    ledger, chance = memory_ledger, random.Random(1)
    for _ in range(250):
        outcomes = [
            result(f"r{i}", chance.choice(["pass", "pass", "warn", "fail", "skipped"]), weight=weight)
            for i, weight in enumerate(chance.choices([1, 0.3, 7.000001, 999_983], k=chance.randint(1, 3)))
        ]
        fields = {"dag_id": chance.choice([None, "d"]), "task_id": chance.choice("ab"), "staged": chance.random() < 0.1}
        record(ledger, f"r{chance.randrange(70)}", outcomes, on=chance.randrange(60), **fields)
    runs = [run for run in reversed(pool(History(ledger, "orders").events(1, 250))) if run.scored]
    scores = [
        Fraction(sum(each.points for each in run.task_runs), sum(each.points_possible for each in run.task_runs))
        for run in runs
    ]

    def row(index):
        last = scores[max(index - 4, 0) : index + 1]
        periods = [
            [scores[at] for at in range(index + 1) if runs[index].as_of - runs[at].as_of < timedelta(days)]
            for days in (7, 30)
        ]
        means = [sum(window) / len(window) for window in (last, *periods)]
        return runs[index].position, len(last), *map(float, (scores[index], min(last), *means))

    columns = "position, runs_in_window, score, min_last_n, mean_last_n, mean_7d, mean_30d"
    found = query(ledger, f"SELECT {columns} FROM rolling_scores(5) WHERE score NOTNULL ORDER BY as_of, position")
    assert found == [row(index) for index in range(len(runs))]
    rolling = "min_last_3, mean_last_3, mean_7d, mean_30d"
    newest = query(ledger, f"SELECT {rolling} FROM asset_scores WHERE position = {runs[-1].position}")
    assert query(ledger, f"SELECT {rolling} FROM asset_status") == newest


def test_an_unscored_run_takes_no_place_in_a_window(ledger):
    record(ledger, "r1", results(failed=2), on=1)
    record(ledger, "r2", [result("a", "skipped")], on=2)
    record(ledger, "r3", on=3)
    assert query(ledger, "SELECT runs_in_window, min_last_n, mean_last_n FROM rolling_scores(2) ORDER BY as_of") == [
        (1, 0.9, 0.9),
        (0, None, None),
        (2, 0.9, 0.95),
    ]
    with pytest.raises(duckdb.Error, match="at least 1"):
        query(ledger, "FROM rolling_scores(0)")


def rule(name, previous=None, uid=None):
    return result(name, previous_name=previous, rule_uid=uid or name)


@pytest.mark.parametrize(
    ("history", "uids"),
    [
        pytest.param([[rule("a")], [rule("b", "a")], [rule("b", "a")], [rule("c", "b")]], "cccc", id="chain"),
        pytest.param([[rule("a")], [rule("b", "a")], [rule("b")]], "bbb", id="previous_name dropped"),
        pytest.param([[rule("a")], [rule("b", "a")], [rule("a", "b")]], "aaa", id="undone"),
        pytest.param([[rule("a")], [rule("b", "a")], [rule("a", "b")], [rule("b", "a")]], "bbbb", id="done again"),
        pytest.param([[rule("a")], [rule("b", "a")], [rule("a")], [rule("b", "a")]], "bbbb", id="stale worker"),
        pytest.param([[rule("a")], *[[rule("b", "a"), rule("a")]] * 2, [rule("b", "a")]], "bbabab", id="name reused"),
        pytest.param([[rule("a"), rule("b")], *[[rule("b", "a"), rule("a", "b")]] * 2], "bababa", id="swapped"),
        pytest.param([[rule("a")], [rule("b", "a", uid="x")], [rule("c", "b", uid="x")]], "xxx", id="given an id"),
    ],
)
def test_rule_uid_follows_renames(ledger, history, uids):
    for number, outcomes in enumerate(history):
        record(ledger, f"r{number}", outcomes)
    assert column(ledger, "SELECT rule_uid FROM rule_history ORDER BY position, line") == list(uids)


def test_a_rename_stays_in_its_asset_and_ruleset(ledger):
    record(ledger, "r1", [rule("a")], ruleset="other")
    record(ledger, "r1", [rule("a")], asset="users")
    record(ledger, "r2", [rule("b", "a")])
    assert column(ledger, "SELECT rule_uid FROM rule_history ORDER BY rule") == ["a", "a", "b"]


def test_status_is_the_worst_of_the_open_faults_and_the_newest_warnings(ledger):
    record(ledger, "load", results(blocking=1), asset="hidden", on=1)
    record(ledger, "fresh", asset="hidden", ruleset="hourly", on=2)
    record(ledger, "load", results(blocking=1), asset="retired", on=1)
    record(ledger, "fresh", asset="retired", ruleset="hourly", on=2)
    ledger.retire("retired", "main", by="ann")
    record(ledger, "new", asset="backfilled", on=9)
    record(ledger, "old", results(failed=1), asset="backfilled", on=1)
    record(ledger, "r1", [result("a", "warn")], asset="warned")
    record(ledger, "r1", [result("a", "skipped")], asset="skipped")
    record(ledger, "r1", asset="half loaded", on=1)
    ledger.record(LoadFailure(asset="half loaded", run_id="r2", as_of=day(2)))
    assert query(ledger, "SELECT asset, status, score FROM asset_status ORDER BY 1") == [
        ("backfilled", "fail", 1),
        ("half loaded", "unchecked", 1),
        ("hidden", "blocked", 1),
        ("retired", "pass", 1),
        ("skipped", "unchecked", None),
        ("warned", "warn", 0.75),
    ]


def test_scores_by_dimension(ledger):
    volume = {"dimension": "volume"}
    record(ledger, "r1", [result("a", "fail", **volume), result("b")], on=1)
    record(ledger, "r2", [result("a", "fail", **volume)], on=10, task_id="a")
    record(ledger, "r2", [result("a", **volume), result("trial", "fail", enforce=False)], on=10, task_id="a")
    record(ledger, "r2", [result("c", "warn", weight=3, **volume)], on=10, task_id="b")
    assert query(ledger, "SELECT run_id, dimension, score FROM dimension_scores ORDER BY ALL") == [
        ("r1", "completeness", 1),
        ("r1", "volume", 0),
        ("r2", "volume", 13 / 16),
    ]
    [(dimensions, trend)] = query(ledger, "SELECT dimensions, trend FROM asset_status")
    assert list(dimensions["volume"].values()) == [13 / 16, 0, 13 / 32, 13 / 16, 13 / 32]
    assert trend == [0.5, 13 / 16]


def test_lineage_edges_have_named_and_inherited_inputs(ledger):
    pin = Pin(asset="raw", first=2, last=4, inferred=True, pinned_at=day(1))
    ledger.record(Lineage(asset="orders", run_id="r1", as_of=day(1), inputs=(pin,)))
    record(ledger, "r2")
    columns = "asset, position, upstream, upstream_from, upstream_position, inferred, inherited"
    assert query(ledger, f"SELECT {columns} FROM lineage_edges ORDER BY position") == [
        ("orders", 1, "raw", 2, 4, True, False),
        ("orders", 2, "raw", 2, 4, True, True),
    ]
    assert column(ledger, "SELECT position FROM task_runs") == [2]


def test_decisions_and_waivers(ledger):
    record(ledger, "r1", results(failed=2))
    evaluate_gate("orders", ledger=ledger, min_score=0.95, record=True)
    kept = waive("orders", rule="r0", duration="1d", reason="known", by="ann", ledger=ledger)
    ended = waive("orders", run_id="r1", duration="1d", reason="oops", by="ann", ledger=ledger)
    revoke_waiver("orders", ended.id, by="bob", ledger=ledger)
    assert query(ledger, "SELECT open, codes, (policy->>'min_score')::DOUBLE FROM gate_decisions") == [
        (False, ["low_score"], 0.95)
    ]
    assert query(ledger, "SELECT id, rule, run_id, active, revoked_by FROM waivers ORDER BY reason") == [
        (kept.id, "r0", None, True, None),
        (ended.id, None, "r1", False, "bob"),
    ]


def test_text_that_looks_like_something_else_stays_text(ledger):
    record(ledger, "007", [result("it's", observed_text="1.10", observed=1.1)], asset="2024-01-01", partition="1e3")
    assert query(ledger, "SELECT asset, run_id, partition, rule, observed_text, observed FROM rule_history") == [
        ("2024-01-01", "007", "1e3", "it's", "1.10", 1.1)
    ]


def test_times_do_not_depend_on_the_machines_zone(ledger):
    record(ledger, "r1", on=0)
    code = (
        "import sys, dq_ledger; cursor = dq_ledger.connect(sys.argv[1]).cursor();"
        "print(*cursor.execute('SELECT as_of, as_of::DATE FROM runs').fetchone())"
    )
    zoned = {**os.environ, "TZ": "America/New_York"}
    printed = subprocess.check_output([sys.executable, "-c", code, ledger.location], env=zoned, text=True)
    assert printed == "2024-01-01 00:00:00+00:00 2024-01-01\n"


def test_unknown_fields_and_kinds_are_ignored(ledger):
    def extend(lines):
        lines[0]["event"] = lines[1]["event"] = {"new": [1]}
        lines.append({"kind": "footnote", "rule": 5})

    record(ledger, "r1", results(of=2))
    reseal(file_of(ledger, 1), extend)
    record(ledger, "r2")
    reseal(file_of(ledger, 2), lambda lines: lines[0].update(kind="omen", score="high"))
    record(ledger, "r3", results(of=1))
    assert query(ledger, "SELECT position, count(*) FROM rule_history GROUP BY 1 ORDER BY 1") == [(1, 2), (3, 1)]
    assert query(ledger, "FROM ledger_damage") == []


def test_a_newer_format_is_refused(ledger):
    record(ledger, "r1")
    reseal(file_of(ledger, 1), lambda lines: lines[0].update(format_version=99))
    with pytest.raises(LedgerError, match=r"format version 99.*upgrade"):
        connect(ledger)


def test_the_ledger_is_by_default_the_one_in_the_environment(ledger, monkeypatch):
    record(ledger, "r1")
    monkeypatch.setenv("DQ_LEDGER", ledger.location)
    assert connect().sql("SELECT run_id FROM task_runs").fetchall() == [("r1",)]
