"""What opens and closes a fault, on real checks of a real table."""

import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pytest
from freezegun import freeze_time
from support.damage import file_of
from support.histories import codes, day, fail_load, record, results
from support.worlds import quick_ledger

from dq_ledger import LedgerDamageError, RuleSet, check_stream, connect, evaluate_gate, run_checks, screen, waive
from dq_ledger import record as record_results
from dq_ledger.base.times import now
from dq_ledger.ledger.faults import NO_LOAD
from dq_ledger.ledger.history import History
from dq_ledger.ledger.runs import RUNS, CheckStart, Wiring
from dq_ledger.producers.address import address_of
from dq_ledger.producers.checks import Check
from dq_ledger.producers.run_context import begin
from dq_ledger.producers.running import execute

NOT_NULL = {"name": "email", "column": "email", "check": "not_null"}
# One failure among these still scores over 0.95.
RULES = RuleSet(
    name="orders",
    rules=[NOT_NULL, *({"name": f"r{n}", "column": "day", "check": "between", "min": -n} for n in range(23))],
)
VOLUME = RuleSet(name="orders", rules=[NOT_NULL, {"name": "volume", "check": "row_count", "condition": {"geq_to": 1}}])
GOOD, BAD = [{"day": 1, "email": "a"}], [{"day": 1, "email": None}]
MONDAY, TUESDAY, WEDNESDAY, THURSDAY, FRIDAY = range(5)


class Shop:
    """A table `orders` that grows by a day."""

    def __init__(self, folder, ledger, name="shop"):
        self.ledger, self.path = ledger, folder / f"{name}.db"
        self.url = f"sqlite:///{self.path}"
        self.execute("CREATE TABLE orders (day INTEGER, email TEXT)")

    def execute(self, statement):
        with closing(sqlite3.connect(self.path)) as database:
            database.executescript(statement)

    def load(self, number, *, good=True, **more):
        self.execute(f"INSERT INTO orders VALUES ({number}, {'1' if good else 'NULL'})")
        return self.check(number, **more)

    def repair(self):
        self.execute("UPDATE orders SET email = 'a'")

    def check(self, number=None, rules=RULES, **more):
        rows = {} if number is None else {"where": f"day = {number}", "run_id": f"d{number}", "as_of": day(number)}
        return run_checks(
            rules, self.url, **{"table": "orders", "asset": "orders", "ledger": self.ledger, **rows, **more}
        )

    def build(self, asset="mart", upstream="orders", **more):
        return run_checks(RULES, GOOD, asset=asset, upstream=upstream, ledger=self.ledger, **more)

    def gate(self, asset="orders", **keys):
        return evaluate_gate(asset, ledger=self.ledger, **keys)

    def held_by(self, asset="orders", **keys):
        return [reason.run_id for reason in self.gate(asset, **keys).reasons]

    def sql(self, query):
        return connect(self.ledger).sql(query).fetchall()

    def status(self):
        return dict(self.sql("SELECT asset, status FROM asset_status"))


@pytest.fixture
def shop(tmp_path, ledger):
    return Shop(tmp_path, ledger)


@pytest.fixture
def bad_tuesday(shop):
    for number in range(5):
        shop.load(number, good=number != TUESDAY)
    return shop


def csv(folder, name, *, good):
    (folder / name).write_text(f"day,email\n1,a\n1,{'b' if good else ''}\n")
    return str(folder / name)


def test_a_bad_day_holds_through_good_days_and_everything_says_so(bad_tuesday, dq):
    shop = bad_tuesday
    shop.build()
    assert shop.held_by() == shop.held_by(min_score=0.95, last=3) == shop.held_by("mart", upstream=True) == ["d1"]
    assert shop.status() == {"orders": "blocked", "mart": "tainted"}
    [(asset, rows, kind, rule, run_id)] = shop.sql("SELECT asset, slice, kind, rule, run_id FROM open_faults")
    assert (asset, kind, rule, run_id) == ("orders", "blocked", "email", "d1") and "day = 1" in rows
    impact = dq("impact", "orders", "--json").json
    assert (impact["bad_runs"], impact["tainted"]) == (["d1"], ["mart"])
    assert "run d1 is blocked" in dq("why", "mart").out and "orders (run d1)" in dq("status").out


def test_a_consumer_that_reads_less_is_held_for_less(bad_tuesday):
    with freeze_time(day(FRIDAY)):
        assert [bad_tuesday.gate(reads=reads).open for reads in ("new", "2d", "3d")] == [True, True, False]
    bad_tuesday.check(recheck=False)
    assert not bad_tuesday.gate(reads="new").open


def test_a_repaired_day_opens_the_gate_under_any_run_id(shop):
    for number in range(3):
        shop.load(number, good=number != TUESDAY, rules=VOLUME)
    shop.repair()
    shop.check(TUESDAY, VOLUME, run_id="by hand")
    assert [run.run_id for run in shop.gate(min_score=0.95, last=3).window] == ["d0", "by hand", "d2"]
    assert shop.gate(min_score=0.95, last=3).open
    assert shop.sql("SELECT run_id FROM runs ORDER BY as_of") == [("d0",), ("by hand",), ("d2",)]


@pytest.mark.parametrize("recheck", [True, False])
def test_the_next_check_finds_a_repair_by_itself(bad_tuesday, recheck):
    bad_tuesday.repair()
    report = bad_tuesday.load(5, recheck=recheck)
    assert ([each.run_id for each in report.rechecked], bad_tuesday.gate().open) == (["d1"] * recheck, recheck)
    attempts = bad_tuesday.sql("SELECT blocked, superseded FROM task_runs WHERE run_id = 'd1' ORDER BY position")
    assert attempts == ([(True, True), (False, False)] if recheck else [(True, False)])


def test_faulted_slices_are_checked_again_in_turn(shop):
    for number in range(8):
        shop.load(number, good=False, rules=VOLUME, recheck=False)
    shop.execute("UPDATE orders SET email = 'a' WHERE day = 7")
    healed = [[each.run_id for each in shop.load(number, rules=VOLUME).rechecked] for number in (8, 9, 10)]
    assert healed == [[], [], ["d7"]]


def test_an_outage_heals_and_an_empty_day_needs_a_waiver(shop):
    shop.check(MONDAY, VOLUME)
    shop.execute("INSERT INTO orders VALUES (1, 'a'); ALTER TABLE orders RENAME TO away")
    assert shop.check(TUESDAY, VOLUME).unreachable
    shop.execute("ALTER TABLE away RENAME TO orders")
    shop.load(WEDNESDAY, rules=VOLUME)
    shop.check(rules=VOLUME)
    assert shop.held_by() == ["d0"]
    assert waive("orders", run_id="d0", reason="a holiday", ledger=shop.ledger).expires_at is None
    with freeze_time(now() + timedelta(days=4000)):
        assert shop.gate().open


def test_a_check_of_the_whole_table_speaks_only_for_rules_that_allow_no_failing_row(shop):
    strict = RuleSet(
        name="orders", rules=[NOT_NULL, {"name": "volume", "check": "row_count", "condition": {"geq_to": 2}}]
    )
    shop.load(MONDAY, good=False, rules=strict)
    shop.execute("INSERT INTO orders VALUES (1, 'a')")
    shop.repair()
    assert not shop.check(rules=strict).blocked
    assert shop.sql("SELECT rule FROM open_faults") == [("volume",)]


def test_a_replaced_dimension_holds_nothing_and_a_bad_day_does(shop, tmp_path):
    def mart():
        shop.build(upstream=["orders", "customers"])
        return shop.held_by("mart", upstream=True)

    for number, good in enumerate([False, True]):
        snapshot = csv(tmp_path, f"{number}.csv", good=good)
        run_checks(RULES, snapshot, asset="customers", whole=True, as_of=day(number), ledger=shop.ledger)
    shop.load(MONDAY)
    assert mart() == []
    shop.load(TUESDAY, good=False), shop.load(WEDNESDAY)
    assert mart() == ["d1"]


def test_an_old_snapshot_that_passes_does_not_speak_for_a_newer_one(shop, tmp_path):
    for number, good in [(1, False), (0, True)]:
        snapshot = csv(tmp_path, f"{number}.csv", good=good)
        run_checks(RULES, snapshot, asset="orders", whole=True, as_of=day(number), ledger=shop.ledger)
    assert not shop.gate().open


def test_other_rows_do_not_speak_for_the_bad_ones(shop, tmp_path):
    shop.load(MONDAY, good=False, run_id="eu"), shop.load(TUESDAY, run_id="us")
    for name, good in [("eu.csv", False), ("us.csv", True)]:
        run_checks(RULES, csv(tmp_path, name, good=good), asset="files", run_id="one", ledger=shop.ledger)
    assert (shop.held_by(), shop.held_by("files")) == (["eu"], ["one"])


def test_a_file_that_is_written_over_is_not_taken_for_the_day_before(shop, tmp_path):
    for label, good in [("monday", False), ("tuesday", True)]:
        run_checks(RULES, csv(tmp_path, "in.csv", good=good), asset="orders", partition=label, ledger=shop.ledger)
    assert not shop.gate().open and shop.gate(partition="tuesday").open


@pytest.mark.parametrize("whole", [False, True])
def test_staging_does_not_speak_for_production(tmp_path, ledger, whole):
    production, staging = Shop(tmp_path, ledger, "production"), Shop(tmp_path, ledger, "staging")
    production.load(MONDAY, good=False), staging.load(MONDAY, whole=whole), staging.check()
    assert "production.db" in staging.gate().reasons[0].message


def test_a_fault_on_the_whole_table_holds_each_partition(shop):
    shop.load(MONDAY, partition="monday"), shop.load(TUESDAY, good=False, partition="tuesday")
    assert shop.gate(partition="monday").open
    shop.check()
    assert codes(shop.gate(partition="monday")) == ["blocked"]


def test_rows_that_are_picked_by_the_clock_are_other_rows_each_time(shop):
    shop.execute("INSERT INTO orders VALUES (1, NULL)")
    shop.check(where="date('now') IS NOT NULL", as_of=day(1), run_id="first")
    shop.repair()
    shop.check(where="date('now') IS NOT NULL", as_of=day(2))
    assert shop.held_by() == ["first"]


def test_a_fault_ends_with_its_rule_or_ruleset_but_not_by_lighter_rules(shop):
    lighter = [{"name": "email", "column": "day", "check": "not_null"}]
    shop.load(MONDAY, good=False)
    shop.check(MONDAY, RuleSet(name="other", rules=lighter))
    assert not shop.gate().open
    shop.check(MONDAY, RuleSet(name="orders", rules=[{"column": "day", "check": "not_null"}]))
    assert shop.gate().open
    shop.check(MONDAY)
    shop.ledger.retire("orders", "orders")
    assert shop.gate().open


def test_a_failure_that_does_not_block_counts_only_for_max_failed_and_must_pass(shop):
    shop.load(MONDAY, good=False, fail_on="never"), shop.load(TUESDAY, fail_on="never")
    assert shop.gate(min_score=1).open and shop.status() == {"orders": "fail"}
    assert shop.held_by(max_failed=0) == shop.held_by(must_pass="email") == ["d0"]


def test_a_mistyped_path_is_forgotten_and_a_slice_that_was_never_read_is_not(shop, tmp_path):
    run_checks(RULES, str(tmp_path / "typo.csv"), asset="files", ledger=shop.ledger)
    run_checks(RULES, csv(tmp_path, "right.csv", good=True), asset="files", ledger=shop.ledger)
    assert shop.gate("files").open
    shop.execute("INSERT INTO orders VALUES (0, NULL); ALTER TABLE orders RENAME TO away")
    shop.check(MONDAY, run_id=None)
    shop.execute("ALTER TABLE away RENAME TO orders")
    shop.load(TUESDAY, run_id=None)
    assert shop.sql("SELECT kind, rule FROM open_faults") == [("blocked", "email")]


@pytest.mark.parametrize("good", [True, False])
def test_a_killed_check_holds_until_the_next_one_has_read_its_rows(shop, good):
    shop.load(MONDAY, rules=VOLUME)
    shop.execute(f"INSERT INTO orders VALUES (1, {'1' if good else 'NULL'})")
    program = f"""
import os, signal
from dq_ledger import run_checks
from dq_ledger.producers import checks
checks.evaluate = lambda *_, **__: os.kill(os.getpid(), signal.SIGKILL)
run_checks({VOLUME.to_dict()}, {shop.url!r}, table="orders", where="day = 1", asset="orders", run_id="d1")
"""
    ran = subprocess.run([sys.executable, "-c", program], env=os.environ | {"DQ_LEDGER": shop.ledger.location})
    assert ran.returncode == -signal.SIGKILL
    assert (codes(shop.gate()), shop.status()) == (["incomplete"], {"orders": "unchecked"})
    with freeze_time(now() + timedelta(days=1)):
        assert "ended without a result" in str(shop.gate())
    shop.load(WEDNESDAY, rules=VOLUME)
    assert codes(shop.gate()) == ([] if good else ["blocked"])


def test_a_check_that_began_earlier_does_not_speak_for_a_later_one(ledger):
    def start(run_id):
        fields = {"asset": "orders", "ruleset": "main", "table": "orders", "as_of": now(), "deadline": now()}
        return ledger.record(CheckStart(run_id=run_id, **fields)).position

    slow, quick = start("slow"), start("quick")
    record(ledger, "quick", results(blocking=1), table="orders", started=quick)
    record(ledger, "slow", table="orders", started=slow)
    assert codes(evaluate_gate("orders", ledger=ledger)) == ["blocked"]


@pytest.mark.parametrize("other", [{"task_id": "check", "map_index": 0}, {"task_id": "also", "map_index": -1}])
def test_a_check_that_has_no_results_is_not_excused_by_another_of_its_run(shop, other):
    # A decorated check starts before its function has said what to check, so it may look just like its neighbour.
    def of_task(**task):
        check = Check(RULES, table="orders")
        check.address = address_of(shop.url, "orders")
        wiring = Wiring(checks={"check": True, "also": True})
        return check, begin(shop.ledger, "orders", dag_id="d", run_id="r1", wiring=wiring, **task)

    shop.execute("INSERT INTO orders VALUES (1, 'a')")
    killed, its_run = of_task(task_id="check", map_index=1)
    never_ended = killed.under_way(its_run)
    never_ended.__enter__()
    for task, reasons in [(other, ["incomplete"]), ({"task_id": "check", "map_index": 1, "try_number": 2}, [])]:
        check, run = of_task(**task)
        execute(check, shop.url, run)
        assert codes(shop.gate()) == reasons


def test_the_windows_of_a_stream_stand_side_by_side_until_the_next_stream(shop):
    check_stream(RULES, [BAD, GOOD], window=1, asset="orders", ledger=shop.ledger)
    assert not shop.gate().open
    check_stream(RULES, [GOOD], window=1, asset="orders", ledger=shop.ledger)
    assert shop.gate().open


def test_a_stream_that_was_stopped_is_unchecked_though_its_rule_is_waived(shop):
    check_stream(RULES, [BAD, *[GOOD] * 9], stop_on_block=True, asset="orders", ledger=shop.ledger)
    waive("orders", rule="email", duration="1d", reason="known", ledger=shop.ledger)
    assert codes(shop.gate()) == ["incomplete"]


def test_a_screened_batch_replaces_the_one_before_whatever_its_path(shop, tmp_path):
    screen(str(tmp_path / "missing.csv"), "in", ledger=shop.ledger, run_id="a")
    assert not shop.gate("source/in").open
    screen(csv(tmp_path, "next.csv", good=True), "in", ledger=shop.ledger, run_id="b")
    assert shop.gate("source/in").open


@pytest.mark.parametrize("waiver", [{"run_id": "r"}, {"before": "2100-01-01"}, {"rule": "email", "duration": "1d"}])
def test_no_waiver_covers_a_source_that_goes_missing_later(shop, tmp_path, waiver):
    path = csv(tmp_path, "in.csv", good=False)
    run_checks(RuleSet(name="one", rules=[NOT_NULL]), path, asset="orders", run_id="r", ledger=shop.ledger)
    waive("orders", reason="known", ledger=shop.ledger, **waiver)
    assert shop.gate(min_score=0.95).open
    Path(path).unlink()
    assert run_checks(
        RuleSet(name="one", rules=[NOT_NULL]), path, asset="orders", run_id="r", ledger=shop.ledger
    ).blocked
    assert not shop.gate().open


def test_a_date_waives_the_older_faults_only(shop, dq):
    shop.load(MONDAY, good=False), shop.load(WEDNESDAY, good=False)
    assert dq("waive", "orders", "--before", day(TUESDAY).date(), "--reason", "before we cared").out.count(
        "It covers 1 open fault. Still at fault or tainted: run d2."
    )
    assert shop.held_by() == ["d2"] and shop.sql("SELECT run_id FROM open_faults") == [("d2",)]


def test_a_waived_rule_is_recorded_and_fails_nothing_until_the_waiver_ends(shop):
    shop.load(MONDAY, good=False)
    waive("orders", rule="email", duration="1d", reason="known", ledger=shop.ledger)
    report = shop.load(TUESDAY, good=False)
    report.raise_on_block()
    assert (report.blocked, report.waived_rules, report.task_run.blocked, shop.gate().open) == (
        False,
        ["email"],
        True,
        True,
    )
    with freeze_time(now() + timedelta(days=2)):
        assert shop.held_by() == ["d0", "d1"]


def test_a_build_in_slices_is_tainted_only_in_the_slice_that_read_the_bad_day(shop):
    def build(number):
        shop.build(partition=str(number), run_id=f"d{number}", as_of=day(number))

    for number in range(4):
        shop.load(number, good=number != TUESDAY)
        build(number)
    assert [shop.gate("mart", upstream=True, partition=str(n)).open for n in range(4)] == [True, False, True, True]
    assert shop.gate("mart", upstream=True, reads="new").open
    shop.build(partition="1", run_id="unrepaired")
    assert shop.held_by("mart", upstream=True) == ["d1"]
    shop.repair(), shop.check(TUESDAY), build(FRIDAY)
    assert shop.held_by("mart", upstream=True) == ["d1"]
    build(TUESDAY)
    assert shop.gate("mart", upstream=True).open


def test_a_build_says_how_much_it_reads(bad_tuesday, dq, tmp_path):
    bad_tuesday.build(reads={"orders": "new"})
    assert bad_tuesday.gate("mart", upstream=True).open
    (tmp_path / "rules.yaml").write_text("rules: [{column: day, check: not_null}]")
    command = [
        "check",
        tmp_path / "rules.yaml",
        csv(tmp_path, "m.csv", good=True),
        "--asset",
        "m",
        "--upstream",
        "orders",
    ]
    for reads, status in [("all", 1), ("orders=new", 0)]:
        assert (dq(*command, "--reads", reads).status, dq("gate", "m", "--upstream").status) == (0, status)
    assert "no input" in dq(*command, "--reads", "order=new").err


def test_an_incremental_table_keeps_its_taint_until_a_full_refresh(bad_tuesday):
    shop = bad_tuesday
    shop.build(upstream=["orders", "mart"])
    shop.repair(), shop.check(TUESDAY), shop.build(upstream=["orders", "mart"])
    assert not shop.gate("mart", upstream=True).open
    shop.build()
    assert shop.gate("mart", upstream=True).open


def test_a_view_is_judged_by_its_inputs_as_they_are_now(shop):
    shop.load(MONDAY)
    shop.build("recent", view=True)
    shop.load(TUESDAY, good=False)
    shop.build(upstream="recent")
    assert shop.held_by("recent", upstream=True) == ["d1"] and shop.status()["recent"] == "tainted"
    shop.repair(), shop.check(TUESDAY)
    assert shop.gate("recent", upstream=True).open and shop.status()["recent"] == "pass"
    assert shop.held_by("mart", upstream=True) == ["d1"]


def test_assets_whose_names_look_like_secrets_stay_apart(shop):
    for token, rows in [("BTC", BAD), ("ETH", GOOD)]:
        run_checks(RULES, rows, asset=f"s3://lake/prices/token={token}/", ledger=shop.ledger)
    assert [shop.gate(f"s3://lake/prices/token={token}/").open for token in ("BTC", "ETH")] == [False, True]


def test_an_ancestor_that_expired_whole_closes_the_gate_unless_it_is_ignored(shop, dq):
    shop.load(MONDAY), shop.build()
    shutil.rmtree(Path(shop.ledger.location, shop.ledger.chain(RUNS, "orders").folder))
    assert [reason.cause for reason in shop.gate("mart", upstream=True).reasons] == ["stale"]
    assert shop.gate("mart", upstream=True, ignore="orders").open and dq("verify").status == 0


def test_a_fault_outlives_the_objects_that_recorded_it(bad_tuesday):
    for position in range(1, 9):
        file_of(bad_tuesday.ledger, position).unlink()
    assert bad_tuesday.held_by() == ["d1"]
    bad_tuesday.repair(), bad_tuesday.load(5)
    assert bad_tuesday.gate().open


@pytest.mark.parametrize("ahead", [GOOD, BAD])
def test_a_clock_that_is_a_year_ahead_has_no_lasting_effect(shop, ahead):
    def check(rows):
        run_checks(VOLUME, rows, asset="orders", ledger=shop.ledger)
        return shop.gate(min_score=0.95).open, shop.status()["orders"]

    check(GOOD)
    with freeze_time(now() + timedelta(days=365)):
        run_checks(VOLUME, ahead, asset="orders", ledger=shop.ledger)
    assert [check(rows) for rows in (GOOD, BAD, GOOD)] == [(True, "pass"), (False, "blocked"), (True, "pass")]


def test_half_of_a_ledger_is_damage(shop, dq):
    for number in range(4):
        shop.load(number)
    for position in range(5, 9):
        file_of(shop.ledger, position).unlink()
    with pytest.raises(LedgerDamageError, match="dq verify"):
        shop.gate()
    assert dq("verify").status == 1


def requests(ledger, work):
    ledger.store.reads, ledger.store.listings = [], []
    work()
    return len(ledger.store.reads) + len(ledger.store.listings)


def test_clearing_an_old_run_costs_gates_and_builds_a_few_reads():
    costs = []
    for length in (40, 400):
        ledger = quick_ledger()
        for number in [*range(length), 0]:
            record(ledger, f"r{number}", results(of=1), on=number)
        gate = requests(ledger, lambda ledger=ledger: evaluate_gate("orders", ledger=ledger, min_score=1, last=3))
        build = {"asset": "mart", "upstream": "orders", "run_id": "r0", "ledger": ledger}
        costs.append((gate, requests(ledger, lambda build=build: run_checks(VOLUME, GOOD, **build))))
    assert costs[0] == costs[1] and max(costs[0]) < 20


def many_dead_checks(ledger, count):
    for number in range(count):
        fields = {"asset": "orders", "ruleset": "main", "as_of": day(number), "deadline": now()}
        ledger.record(CheckStart(run_id=f"r{number}", partition=str(number), **fields))


def test_any_number_of_faults_is_kept_whole_in_small_objects():
    ledger = quick_ledger()
    many_dead_checks(ledger, 500)
    for number in range(0, 500, 2):
        record(ledger, f"r{number}", results(of=1), on=number, partition=str(number))
    history = History(ledger, "orders")
    assert {fault.run_id for fault in history.faults(history.head).values()} == {f"r{n}" for n in range(1, 500, 2)}
    assert max(len(data) for path, data in ledger.store.objects.items() if path.startswith("runs/")) < 6_000
    assert requests(ledger, lambda: evaluate_gate("orders", ledger=ledger)) <= 9
    assert evaluate_gate("orders", ledger=ledger, partition="498").open


def test_a_lost_page_of_faults_closes_the_gate_and_is_damage(shop, dq):
    shop.load(MONDAY)
    many_dead_checks(shop.ledger, 6)
    shutil.rmtree(Path(shop.ledger.location, "faults"))
    assert "stale" in codes(shop.gate()) and "holds open faults" in dq("verify").out
    assert dq("verify", "orders", "--accept-loss", "--reason", "deleted").status == 0
    assert "stale" in codes(shop.gate())


def test_pages_are_written_again_before_a_lifecycle_rule_takes_them(shop):
    many_dead_checks(shop.ledger, 7)
    old = list(Path(shop.ledger.location, "faults").rglob("*.gz"))
    with freeze_time(now() + timedelta(days=8)):
        shop.load(MONDAY)
    for path in old:
        path.unlink()
    assert codes(shop.gate()) == ["incomplete"] * 7


@pytest.mark.parametrize(("ruleset", "run_id"), [("legal", "later"), ("finance", "one")])
def test_another_tools_other_result_does_not_speak_for_its_failure(shop, ruleset, run_id):
    record_results("orders", {"totals": False}, ruleset="finance", run_id="one", ledger=shop.ledger)
    record_results("orders", {"signed": True}, ruleset=ruleset, run_id=run_id, ledger=shop.ledger)
    assert shop.held_by() == ["one"]
    record_results("orders", {"totals": True}, ruleset="finance", ledger=shop.ledger)
    assert shop.gate().open


def in_task(shop, rules, run_id, *, where=None, asset="orders", dag_id="load", **more):
    check = Check(rules, table="orders", where=where)
    check.address = address_of(shop.url, "orders")
    task = {"dag_id": dag_id, "task_id": "check", "map_index": -1, "run_id": run_id, "checked": check.checked}
    return execute(check, shop.url, begin(shop.ledger, asset, **task, **more))


@pytest.mark.parametrize("saturday", ["day = 5", None])
def test_a_tasks_lighter_rules_for_the_weekend_say_nothing_of_friday(shop, saturday):
    shop.execute("INSERT INTO orders VALUES (4, NULL), (5, 'a')")
    in_task(shop, VOLUME, "friday", where="day = 4")
    in_task(shop, RuleSet(name="weekend", rules=[{"column": "day", "check": "not_null"}]), "saturday", where=saturday)
    assert shop.held_by() == ["friday"]


def test_a_look_that_never_blocks_leaves_a_block_standing(shop):
    shop.load(MONDAY, good=False), shop.check(MONDAY, fail_on="never", run_id="a look")
    assert codes(shop.gate()) == ["blocked"]


def test_a_good_file_does_not_speak_for_one_that_cannot_be_read(shop, tmp_path):
    (tmp_path / "eu.parquet").write_text("not Parquet")
    for path in (str(tmp_path / "eu.parquet"), csv(tmp_path, "us.csv", good=True)):
        run_checks(RULES, path, asset="orders", run_id="one", ledger=shop.ledger)
    assert [reason.kind for reason in shop.gate().reasons] == ["unreachable"]


@pytest.mark.parametrize("frames", [False, True])
def test_a_snapshot_replaces_one_whose_rule_read_the_clock(shop, frames):
    rules = RuleSet(name="orders", rules=[NOT_NULL | {"where": "current_date IS NOT NULL"}])
    shop.execute("INSERT INTO orders VALUES (1, NULL)")
    for rows in (BAD, GOOD):
        run_checks(rules, rows, asset="orders", ledger=shop.ledger) if frames else shop.check(rules=rules, whole=True)
        assert shop.gate().open == (rows == GOOD)
        shop.repair()


def test_two_signed_links_are_one_file_and_two_queries_are_not():
    def place(query):
        return address_of(f"https://127.0.0.1/orders.csv?{query}", None)

    assert place("X-Amz-Date=1&X-Amz-Signature=a") == place("X-Amz-Date=2&X-Amz-Signature=b")
    assert place("region=eu") != place("region=us")


def test_rebuilding_one_file_leaves_the_taint_of_another(bad_tuesday, tmp_path):
    def build(name):
        run_checks(RULES, csv(tmp_path, name, good=True), asset="mart", upstream="orders", ledger=bad_tuesday.ledger)

    build("first.csv")
    bad_tuesday.repair(), bad_tuesday.check(TUESDAY)
    build("second.csv"), build("second.csv"), build("second.csv")
    assert not bad_tuesday.gate("mart", upstream=True).open


def test_each_slice_of_one_build_is_tainted(shop):
    shop.load(MONDAY), shop.build(partition="eu"), shop.load(TUESDAY, good=False)
    for region in ("eu", "us"):
        shop.build(partition=region, run_id="both")
    assert not shop.gate("mart", upstream=True, partition="us").open


def test_neither_staging_nor_an_audit_without_a_load_rebuilds_production(bad_tuesday, tmp_path):
    shop, staging = bad_tuesday, Shop(tmp_path, bad_tuesday.ledger, "staging")
    rules, build = RuleSet(name="mart", rules=[NOT_NULL], allow_empty=True), {"asset": "mart", "upstream": "orders"}
    in_task(shop, rules, "built", **build, load="first")
    shop.repair(), shop.check(TUESDAY)
    in_task(staging, rules, "elsewhere", **build, load="second")
    in_task(shop, rules, "audited", dag_id="audit", **build, load=NO_LOAD + "audited")
    assert shop.held_by("mart", upstream=True) == ["d1"]


def test_increments_that_saw_the_same_faults_share_one_taint(bad_tuesday):
    for _ in range(8):
        bad_tuesday.build(upstream=["orders", "mart"])
    history = History(bad_tuesday.ledger, "mart")
    assert len(history.faults(history.head)) == 1


def test_the_snapshot_of_an_earlier_run_does_not_speak_for_a_later_load_that_failed(tmp_path):
    ledger = quick_ledger()

    def check(number):
        (path := tmp_path / f"{number}.csv").write_text("day,email\n1,a\n")
        run_checks(RULES, path, asset="orders", ledger=ledger, whole=True, run_id=f"d{number}", as_of=day(number))
        return codes(evaluate_gate("orders", ledger=ledger))

    check(MONDAY)
    fail_load(ledger, "d1", as_of=day(TUESDAY))
    assert check(MONDAY) == ["unchecked_update"]
    assert check(WEDNESDAY) == []
