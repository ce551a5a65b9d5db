"""A warehouse that knows which of its rows are really bad, and whose day goes wrong at random.

It drives the real checks, rechecks, lineage and gates. Only the query engine is replaced: a rule fails where the
warehouse knows of a defect of its kind. A table that is built from bad rows holds their defects, unseen by its own
rules. Nothing here knows how faults are kept.
"""

from collections import Counter, defaultdict
from contextlib import suppress
from itertools import count
from random import Random
from typing import NamedTuple

from support.histories import day
from support.worlds import quick_ledger

from dq_ledger import LedgerError, QualityPolicy, RuleSet, evaluate_gate, waive
from dq_ledger.engine.result import Evaluation, RuleResult
from dq_ledger.gates.deciding import assess
from dq_ledger.ledger.history import History
from dq_ledger.ledger.reader import Reader
from dq_ledger.ledger.runs import RUNS, Lineage, LoadFailure, RunKey
from dq_ledger.producers.address import address_of
from dq_ledger.producers.checks import Check
from dq_ledger.producers.run_context import begin
from dq_ledger.producers.running import execute

DATABASE = "postgresql://db/shop"
SOURCES = ("events", "customers")
# Parents first. `daily` is built a day at a time, `totals` on itself, and `recent` is a view.
INPUTS = {
    "mart": ("events", "customers"),
    "daily": ("events",),
    "totals": ("events",),
    "recent": ("events",),
    "report": ("recent", "mart"),
    "summary": ("daily",),
}
RULES = {
    "basic": [
        {"name": "nulls", "column": "id", "check": "not_null"},
        {"name": "volume", "check": "row_count", "condition": {"geq_to": 9}},
    ],
    "deep": [{"name": "prices", "column": "price", "check": "between", "min": 0}],
}
RULESETS = {name: RuleSet(name=name, rules=rules) for name, rules in RULES.items()}


class Defect(NamedTuple):
    asset: str
    rule: str
    number: int


class Killed(BaseException):
    pass


class Warehouse:
    def __init__(self, seed):
        self.random = pick = Random(seed)
        self.ledger = quick_ledger()
        self.badness, self.mishaps = pick.choice([0.05, 0.15, 0.3]), pick.choice([0.03, 0.1, 0.2])
        self.checkers = ["basic", "deep"][: pick.randint(1, 2)]
        self.files, self.snapshots = pick.random() < 0.3, pick.random() < 0.5
        self.heals, self.checks_builds = pick.random() < 0.8, pick.random() < 0.7
        # Each asset's defects by day; a table that is replaced whole has only the day None.
        self.rows = defaultdict(dict)
        # What each run has loaded or was to check, which is what a person accepts by waiving it.
        self.touched, self.accepted = defaultdict(set), set()
        self.today, self.numbers, self.tries, self.loads = 0, count(), Counter(), {}
        self.runs, self.unadded, self.running, self.to_start = {}, set(), set(), set()
        self.snapshot_files, self.during_check, self.tally = {}, None, Counter()

    def chance(self, probability):
        return self.random.random() < probability

    # The truth

    def defects(self, asset, of_day=None):
        if asset == "recent":
            return self.defects("events")
        return {each for when, found in self.rows[asset].items() if of_day in (None, when) for each in found}

    def evaluate(self, ruleset, source, *, table=None, where=None, **options):
        """In place of the engine."""
        if hook := self.during_check:
            self.during_check = None
            if hook() == "unreachable":
                return Evaluation(
                    None, tuple(RuleResult(rule, "error", message="down") for rule in ruleset.rules), (), "down"
                )
        if table:
            asset, found = table, self.defects(table, where and int(where.split()[-1]))
        else:
            _, asset, name = source.split("/")
            found = self.snapshot_files[int(name)] if asset == "customers" else self.defects(asset, int(name))
        failing = {each.rule for each in found if each.asset == asset}
        return Evaluation(
            9, tuple(RuleResult(rule, "fail" if rule.name in failing else "pass", 0) for rule in ruleset.rules)
        )

    def ask_gates(self):
        for asset in (*SOURCES, *INPUTS):
            if self.rows[asset] and (self.checks_builds or asset != "mart") and self.chance(0.5):
                bad, is_open = self.defects(asset) - self.accepted, self.is_open(asset)
                assert not (bad and is_open), f"the gate on {asset} opened on {bad}"
                self.tally["bad, held" if bad else "good, open" if is_open else "good, held"] += 1

    def is_open(self, asset):
        """As `gate` has it, without the advice."""
        return not assess(Reader(self.ledger), asset, QualityPolicy(upstream=asset in INPUTS)).reasons

    def gate(self, asset):
        return evaluate_gate(asset, ledger=self.ledger, upstream=asset in INPUTS)

    # What tasks do

    def run_context(self, asset, run_id, task_id, **fields):
        self.tries[asset, run_id, task_id] += 1
        return begin(
            self.ledger,
            asset,
            dag_id=asset,
            run_id=run_id,
            as_of=day(self.runs[asset, run_id]),
            task_id=task_id,
            map_index=-1,
            try_number=self.tries[asset, run_id, task_id],
            has_ended=lambda fault: (fault.dag_id, fault.run_id, fault.task_id) not in self.running,
            unfinished=lambda history, runs: [RunKey(*run) for run in self.to_start if run[0] == history.asset],
            **fields,
        )

    def check(self, asset, run_id, checker, *, smooth=False, **fields):
        when, sliced = self.runs[asset, run_id], asset in ("events", "daily")
        source, table, where = DATABASE, asset, f"day = {when}" if sliced else None
        if (asset == "events" and self.files) or (asset == "customers" and self.snapshots):
            source, table, where, fields = f"/{asset}/{when}", None, None, fields | {"whole": asset == "customers"}
        check = Check(RULESETS[checker], table=table, where=where)
        check.address = address_of(source, table)
        self.touched[asset, run_id] |= self.defects(asset, when if sliced else None)
        run_context = self.run_context(asset, run_id, checker, checked=check.checked, **fields)
        self.during_check = None if smooth or self.running else lambda: self.mishap(asset)
        self.running.add(task := (asset, run_id, checker))
        before = History(self.ledger, asset).head
        with suppress(Killed):
            execute(check, source, run_context, recheck=self.heals)
        self.note_rechecks(asset, before)
        vars(self.ledger.store).pop("claim", None)
        self.running.discard(task)

    def note_rechecks(self, asset, before):
        """A recheck shows a day's rows as they are now under an earlier run, whose waiver then accepts them."""
        history = History(self.ledger, asset)
        for event in history.events(before + 1, history.head) if asset == "events" else ():
            if getattr(event, "recheck", False):
                self.touched[asset, event.run_id] |= self.defects(asset, self.runs[asset, event.run_id])

    def mishap(self, asset):
        if asset in SOURCES and self.chance(self.mishaps):
            self.build(self.random.choice(list(INPUTS)), smooth=True)
            self.ask_gates()
        if self.chance(self.mishaps / 2):
            self.ledger.store.claim = self.no_more_writes
            raise Killed
        return "unreachable" if self.chance(self.mishaps / 2) else None

    @staticmethod
    def no_more_writes(path, data):
        raise LedgerError("the process is gone")

    def check_all(self, asset, run_id, *, smooth=False, first=False):
        for checker in self.checkers:
            self.to_start = {(asset, run_id)} if first and checker != self.checkers[-1] else set()
            # A repeat's second check is queued unseen, so nothing else happens during its first.
            self.check(asset, run_id, checker, smooth=smooth or (not first and checker != self.checkers[-1]))
        self.to_start = set()

    def fail(self, asset, run_id, when):
        half = Defect(asset, "volume", next(self.numbers))
        self.rows[asset][when] = {*self.rows[asset].get(when, ()), half}
        self.touched[asset, run_id] |= self.rows[asset][when]
        run_context = self.run_context(asset, run_id, "load")
        run_context.record(LoadFailure(**run_context.event_fields()))

    def load(self, asset, when, run_id=None, *, smooth=False):
        run_id = run_id or f"{when}.{next(self.numbers)}"
        first, self.runs[asset, run_id] = (asset, run_id) not in self.runs, when
        place = when if asset == "events" else None
        kinds = [rule["name"] for checker in self.checkers for rule in RULES[checker]]
        bad = not smooth and self.chance(self.badness)
        self.rows[asset][place] = {Defect(asset, self.random.choice(kinds), next(self.numbers))} if bad else set()
        self.unadded |= {when} if asset == "events" else set()
        if not smooth and self.chance(self.mishaps / 2):
            self.rows[asset][place] = set()
            self.fail(asset, run_id, place)
            self.snapshot_files |= {when: self.rows[asset][place]} if asset == "customers" else {}
        else:
            self.snapshot_files |= {when: self.rows[asset][place]} if asset == "customers" else {}
            self.check_all(asset, run_id, smooth=smooth, first=first)

    def build(self, asset, when=None, run_id=None, *, smooth=False, refresh=False):
        when = self.today if when is None else when
        if not all(self.rows[each] for each in INPUTS[asset]):
            return
        run_id = run_id or f"{when}.{next(self.numbers)}"
        self.runs[asset, run_id], inputs = when, INPUTS[asset]
        if asset == "daily":
            self.rows[asset][when] = self.defects("events", when)
        elif asset == "totals" and not refresh:
            added = {each for changed in self.unadded for each in self.defects("events", changed)}
            self.rows[asset][None], self.unadded, inputs = self.defects(asset) | added, set(), (*inputs, asset)
        else:
            self.rows[asset][None] = {each for name in inputs for each in self.defects(name)}
        self.loads[asset, run_id] = {"upstream": inputs, "view": asset == "recent", "load": str(next(self.numbers))}
        if asset == "mart" and not self.checks_builds:
            run_context = self.run_context(asset, run_id, "build", **self.loads[asset, run_id])
            run_context.record(Lineage(**run_context.event_fields()))
        else:
            self.check(asset, run_id, "basic", smooth=smooth, **self.loads[asset, run_id])

    # What people and schedules do

    def next_day(self, *, smooth=False):
        self.today += 1
        self.load("events", self.today, smooth=smooth)
        if smooth or self.chance(0.4):
            self.load("customers", self.today, smooth=smooth)
        for asset in INPUTS:
            if not smooth and self.chance(0.45):
                self.build(asset)

    def some_run(self, *assets):
        return self.random.choice([run for run in self.runs if run[0] in assets] or [None])

    def backfill(self):
        self.load("events", when := self.random.randint(1, self.today))
        if self.chance(0.5):
            self.build("daily", when)

    def repair(self):
        rows = self.rows[self.random.choice(SOURCES)]
        if bad := [when for when in rows if rows[when]]:
            rows[self.random.choice(bad)].clear()

    def clear_run(self):
        if run := self.some_run("events", "daily"):
            asset, run_id = run
            (self.load if asset == "events" else self.build)(asset, self.runs[run], run_id)

    def clear_check(self):
        if (run := self.some_run("events", "customers", "daily", "totals", "report")) and run[0] in SOURCES:
            self.check_all(*run)
        elif run:
            self.check(*run, "basic", **self.loads[run])

    def waive(self):
        asset, run_id = self.some_run(*SOURCES)
        if self.chance(0.7):
            waive(asset, run_id=run_id, dag_id=asset, reason="known", by="ann", ledger=self.ledger)
            runs = [(asset, run_id)]
        else:
            waive(asset, before=day(self.runs[asset, run_id]), reason="known", by="ann", ledger=self.ledger)
            runs = [run for run, when in self.runs.items() if run[0] == asset and when < self.runs[asset, run_id]]
        self.accepted |= {each for run in runs for each in self.touched[run]}

    def expire(self):
        chain, store = self.ledger.chain(RUNS, self.random.choice([*SOURCES, *INPUTS])), self.ledger.store
        for position in range(1, chain.last_position() - self.random.randint(0, 8)):
            folder, _, name = chain.path(position).rpartition("/")
            store.objects.pop(chain.path(position), None)
            store.folders[folder].discard(name)

    def live(self, steps):
        doings = {
            self.next_day: 8,
            self.backfill: 2,
            self.repair: 3,
            self.clear_run: 2,
            self.clear_check: 3,
            self.waive: 1,
        }
        doings |= {self.expire: 0.3, lambda: self.build("totals", refresh=True): 0.5}
        self.next_day()
        for _ in range(steps):
            self.random.choices(list(doings), doings.values())[0]()
            self.ask_gates()

    def recover(self):
        """Repair all rows, let three ordinary days pass, and then do only what the gates still ask for."""
        for asset in SOURCES:
            for found in self.rows[asset].values():
                found.clear()
        self.tally["sources held before recovery"] += sum(not self.gate(asset).open for asset in SOURCES)
        for _ in range(3):
            self.next_day(smooth=True)
        for asset in SOURCES:
            reasons = self.gate(asset).reasons
            self.tally["sources that needed a person"] += bool(reasons)
            for run_id, kind in {reason.run_id: reason.kind for reason in reasons}.items():
                self.tally[f"runs cleared: {kind}"] += 1
                self.check_all(asset, run_id, smooth=True)
        for asset in INPUTS:
            self.build(asset, smooth=True)
            if asset in ("daily", "totals") and not self.gate(asset).open:
                self.rebuild_what_is_named(asset)
        for asset in (*SOURCES, *INPUTS):
            assert not self.defects(asset) - self.accepted
            if self.checks_builds or asset != "mart":
                assert (decision := self.gate(asset)).open, decision

    def rebuild_what_is_named(self, asset):
        if asset == "totals":
            self.tally["full refreshes"] += 1
            self.build(asset, smooth=True, refresh=True)
        # A gate names one build for each fault, so others may follow it.
        for _ in range(len(self.runs)):
            reasons = self.gate(asset).reasons if asset == "daily" else ()
            for run_id in sorted({reason.built_by[1] if reason.built_by else reason.run_id for reason in reasons}):
                self.tally["slices rebuilt"] += 1
                self.build(asset, self.runs[asset, run_id], run_id, smooth=True)
            if not reasons:
                break
