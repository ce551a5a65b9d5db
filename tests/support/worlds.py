"""Random histories of runs, retries, backfills and audits, with no data behind them."""

from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import timedelta
from random import Random

from support.histories import START, day, result, task_run

from dq_ledger import Ledger
from dq_ledger.ledger.history import History
from dq_ledger.ledger.runs import Lineage, Pin, RunKey
from dq_ledger.producers.staging import promote_run

PARTITIONS = ("p1", "p2", "p3")


@dataclass(frozen=True)
class Rule:
    name: str
    status: str
    severity: str = "error"
    weight: float = 1
    dimension: str = "validity"
    enforce: bool = True


@dataclass(frozen=True)
class Entry:
    """What was recorded at one position."""

    position: int
    kind: str = "check"
    run: tuple | None = None
    as_of: object = None
    task: str | None = None
    index: int | None = None
    ruleset: str | None = None
    partition: str | None = None
    rules: tuple = ()
    fail_on: str = "error"
    staged: bool = False
    pins: tuple = ()


class DictStore:
    """A store in memory that counts what is asked of it."""

    location = identity = "memory"
    concurrency = 1

    def __init__(self):
        self.objects, self.folders, self.reads, self.listings = {}, defaultdict(set), [], []

    def claim(self, path, data):
        rest = path
        while rest:
            rest, _, name = rest.rpartition("/")
            self.folders[rest].add(name)
        return self.objects.setdefault(path, data)

    def read(self, paths):
        self.reads += paths
        return [self.objects.get(path) for path in paths]

    def names(self, folder):
        self.listings.append(folder)
        return list(self.folders.get(folder, ()))


def quick_ledger():
    ledger = Ledger("unused")
    ledger.store = DictStore()
    return ledger


class World:
    """Assets whose histories grow at random. Each seed has its own temper: tidy or chaotic, mostly good or bad."""

    def __init__(self, seed, ledger=None):
        self.random = pick = Random(seed)
        self.ledger = ledger or quick_ledger()
        self.histories = defaultdict(list)
        self.today = 0
        self.chaos = pick.choice([0.05, 0.3, 0.6])
        self.badness = pick.choice([0.02, 0.1, 0.3])
        self.rulesets = "ABC"[: pick.randint(1, 3)]
        self.partitions = pick.choice([(None,), (None,), PARTITIONS, (None, *PARTITIONS)])

    def chance(self, probability):
        return self.random.random() < probability

    def step(self, asset, inputs=(), *, checks=True):
        """Append something to the asset's history. It may name any of `inputs`."""
        pick, history = self.random, self.histories[asset]
        recorded = History(self.ledger, asset)
        live, staged = sorted(recorded.carry(recorded.head).rulesets), [entry for entry in history if entry.staged]
        if live and self.chance(0.04):
            name = pick.choice(live)
            self.ledger.retire(asset, name, by="test")
            history.append(Entry(len(history) + 1, "retire", ruleset=name))
        elif staged and self.chance(0.15):
            self.promote(asset, pick.choice(staged).run)
        else:
            entry = self.entry(history)
            pins = tuple(self.pin(name) for name in inputs if self.chance(0.8)) if self.chance(0.75) else ()
            if pins and (not checks or self.chance(0.25)):
                self.add(asset, replace(entry, kind="lineage", pins=pins, rules=(), ruleset=None, staged=False))
            elif checks:
                self.add(asset, replace(entry, pins=pins))

    def entry(self, history):
        pick, earlier = self.random, [entry for entry in history if entry.run]
        self.today += pick.choice([0, 1, 1])
        if earlier and self.chance(0.15 + self.chaos / 2):
            # A retry or another task: of a recent run, or of any.
            base = pick.choice(earlier if self.chance(self.chaos) else earlier[-2:])
            run, as_of = base.run, base.as_of
            if run[0] is None and self.chance(0.5):
                as_of = day(pick.randint(0, self.today))
        else:
            run = (pick.choice(["load", "load", "hourly", None]), f"run{len(history)}")
            as_of = day(pick.randint(0, self.today) if self.chance(self.chaos / 2) else self.today)
        task = run[0] and pick.choice(["t1", "t2"])
        usual = self.rulesets[(len(run[0] or "") // 5 + (task == "t2")) % len(self.rulesets)]
        return Entry(
            len(history) + 1,
            run=run,
            as_of=as_of,
            task=task,
            index=task and pick.choice([-1, -1, 0, 1]),
            ruleset=pick.choice(self.rulesets) if self.chance(self.chaos) else usual,
            partition=pick.choice(self.partitions),
            rules=self.rules(),
            fail_on=pick.choice(["error", "error", "warn", "never"]),
            staged=self.chance(0.1),
        )

    def rules(self):
        pick = self.random
        if self.chance(0.08):
            return (Rule("a", "skipped"), Rule("b", "fail", enforce=False))
        return tuple(
            Rule(
                name,
                pick.choice(["warn", "fail", "error", "skipped"]) if self.chance(self.badness) else "pass",
                pick.choice(["error", "warn"]),
                pick.choice([1, 1, 0.1, 2.5]),
                "validity" if name < "c" else "volume",
            )
            for name in pick.sample("abcd", pick.randint(1, 4))
        )

    def pin(self, asset):
        last, labels = len(self.histories[asset]), [label for label in self.partitions if label]
        partitions = (self.random.choice(labels),) if labels and self.chance(0.3) else ()
        return asset, max(last - self.random.choice([0, 0, 0, 1, 3]), min(last, 1)), last, partitions

    def add(self, asset, entry):
        (dag_id, run_id), history = entry.run, self.histories[asset]
        pins = [Pin(asset=a, first=f, last=t, partitions=p, pinned_at=START) for a, f, t, p in entry.pins]
        fields = {"asset": asset, "dag_id": dag_id, "task_id": entry.task, "map_index": entry.index, "inputs": pins}
        fields |= {"as_of": entry.as_of, "partition": entry.partition}
        if entry.kind == "lineage":
            self.ledger.record(Lineage(run_id=run_id, **fields))
        else:
            keys = ("severity", "weight", "dimension", "enforce")
            results = [result(r.name, r.status, **{key: getattr(r, key) for key in keys}) for r in entry.rules]
            fields |= {"ruleset": entry.ruleset, "fail_on": entry.fail_on, "staged": entry.staged}
            self.ledger.record(task_run(run_id, results, **fields))
        history.append(replace(entry, position=len(history) + 1))

    def promote(self, asset, run):
        history = self.histories[asset]
        promoted = [copy.promotes for copy in promote_run(self.ledger, asset, RunKey(*run))]
        for position in promoted:
            history.append(replace(history[position - 1], staged=False, position=len(history) + 1))

    def policy(self):
        pick = self.random
        policy = {"min_score": pick.choice([0, 0.5, 0.75, 0.9, 0.95, 1]), "aggregate": pick.choice(["min", "mean"])}
        if self.chance(0.25):
            policy |= {"within": timedelta(days=pick.randint(1, 8)), "min_runs": pick.randint(1, 3)}
        else:
            policy["last"] = pick.choice([1, 1, 2, 3, 7])
            policy["min_runs"] = pick.choice([1, policy["last"]])
        optional = {
            "max_age": timedelta(days=pick.randint(1, 3)),
            "max_failed": pick.randint(0, 1),
            "must_pass": pick.sample("abcd", pick.randint(1, 2)),
            "dimensions": {pick.choice(["validity", "volume"]): pick.choice([0.5, 1])},
            "ruleset": pick.choice(self.rulesets),
        }
        policy |= {key: value for key, value in optional.items() if self.chance(0.2)}
        if self.partitions != (None,) and self.chance(0.5):
            policy["partition"] = tuple(pick.sample(PARTITIONS, pick.randint(1, 2)))
        return policy

    def triggers(self, asset):
        positions = [entry.position for entry in self.histories[asset] if entry.run and not entry.staged]
        return self.random.sample(positions, min(len(positions), self.random.choice([0, 0, 1, 2])))

    def graph(self, *, cycles):
        """Each asset's possible inputs. `a0` is the one that is gated, and `outside` has no history."""
        names = [f"a{number}" for number in range(self.random.randint(3, 6))]
        graph = {}
        for index, name in enumerate(names):
            others = [other for other in (names if cycles else names[index:]) if other != name]
            graph[name] = self.random.sample(others, min(len(others), self.random.randint(1, 3)))
            graph[name] += ["outside"] if self.chance(0.05) else []
        return graph
