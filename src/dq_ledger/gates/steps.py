"""The fewest steps that open a gate: what to repair, check again and rebuild, and which held runs to release."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from functools import cache
from typing import Any

from dq_ledger.base.names import first_few
from dq_ledger.base.times import format_time
from dq_ledger.engine.slices.slicing import SLICES_AT_ONCE
from dq_ledger.errors import LedgerDamageError
from dq_ledger.gates.conditions import task_name
from dq_ledger.gates.facts import Facts, gather_facts
from dq_ledger.gates.policy import QualityPolicy
from dq_ledger.gates.upstream import Upstream, inputs_of, judge_upstream, own_reasons
from dq_ledger.ledger.ancestors import Ancestor, Edge
from dq_ledger.ledger.decisions import Action, Reason, Step
from dq_ledger.ledger.holds import Hold
from dq_ledger.ledger.reader import Reader
from dq_ledger.ledger.runs import CheckEvent, Execution, Fault, OfRun, Pin, RunKey, Slice, TaskRun, Wiring

# The state of each instance of a task, by map index; nothing if Airflow no longer has the run or the task.
StatesOf = Callable[[RunKey, str], Mapping[int, str | None]]
ENDED = ("success", "failed", "upstream_failed", "skipped", "removed")
# The kinds of reason that end without a rebuild of what is below them.
_PASSING = ("running", "overdue")


class Planner:
    """Collects the steps for any number of gates. Each step comes once, and after those that it needs."""

    def __init__(self, reader: Reader, now: datetime, states: StatesOf | None = None) -> None:
        self._reader, self._now, self._states = reader, now, states
        self._repairs: dict[object, Step] = {}
        self._steps: dict[object, Step] = {}
        self._visited: set[object] = set()
        # For each asset, the runs whose event the steps so far will bring.
        self._emitting: dict[str, set[RunKey]] = defaultdict(set)
        # The runs in which a step clears a task, and with it all that is downstream.
        self._cleared: set[RunKey] = set()
        # How many more slices the last cleared check of a task will check again by itself.
        self._rechecks: dict[object, int] = {}
        # What was read: the open faults by their position, and each task's place in its DAG.
        self._faults: dict[str, dict[int, Fault]] = {}
        self._wirings: dict[object, Wiring] = {}
        # Each asset that was looked at, inputs first.
        self.assets: dict[str, None] = {}

    @property
    def steps(self) -> list[Step]:
        return [*self._repairs.values(), *self._steps.values()]

    def open_gate(self, facts: Facts, upstream: Upstream, reasons: Iterable[Reason]) -> None:
        """Add what answers the gate's `reasons`, its ancestors' first."""
        with self.despite_damage(facts.asset):
            self._mend_asset(facts, upstream, [reason for reason in reasons if not reason.cause])

    @contextmanager
    def despite_damage(self, asset: str) -> Iterator[None]:
        """Damage that the block meets becomes a step, and takes nothing from the others."""
        try:
            yield
        except LedgerDamageError as error:
            self._add("review", asset, "Run `dq verify`: part of the ledger cannot be read.", str(error))

    def release(self, holds: Sequence[Hold]) -> None:
        """Add what runs each held consumer once. Of runs that would all do the same work, that is the newest."""
        same_work = {(hold.dag_id, hold.task_id, hold.map_index, hold.covers): hold for hold in holds}
        waiting = {(hold.dag_id, hold.task_id, hold.map_index, hold.covers): hold for hold in holds if _waits(hold)}
        for hold in sorted((same_work | waiting).values(), key=lambda hold: (_waits(hold), hold.since)):
            if RunKey(hold.dag_id, hold.run_id or "") not in self._cleared:
                self._release(hold)

    def _mend_asset(self, facts: Facts, upstream: Upstream, reasons: list[Reason], *, as_input: bool = False) -> None:
        @cache
        def is_bad(ancestor: Ancestor) -> bool:
            found = any(reason.kind not in _PASSING for reason in upstream.own_reasons[ancestor])
            return found or any(map(is_bad, ancestor.built_from))

        def mend_inputs(asset: str, edges: list[Edge], ancestors: list[Ancestor]) -> None:
            by_pin = {_what_was_read(each.pin): each for each in ancestors}
            bad = [(edge, by_pin[key]) for edge in edges if (key := _what_was_read(edge.pin)) in by_pin]
            bad = [(edge, ancestor) for edge, ancestor in bad if is_bad(ancestor)]
            for _, ancestor in bad:
                mend_ancestor(ancestor)
            self._rebuild(asset, [edge for edge, _ in bad], edges)

        def mend_ancestor(ancestor: Ancestor) -> None:
            pin, wanted = ancestor.pin, facts.policy.for_ancestors()
            head = self._reader.history(pin.asset).head
            if (key := (pin.asset, pin.slices, pin.partitions, str(wanted))) in self._visited:
                return
            self._visited.add(key)
            if ancestor.seen and pin.first == head:
                mend_inputs(pin.asset, ancestor.inputs, ancestor.built_from)
                self._mend(pin.asset, upstream.own_reasons[ancestor], as_input=True)
            else:  # It has changed since it was read, so what counts is how it stands now.
                self._mend_as_it_is(pin, facts.policy, len(ancestor.path) - 1)

        if upstream.ancestors:
            mend_inputs(facts.asset, inputs_of(self._reader, facts), [a for a in upstream.ancestors if not a.parent])
            for ancestor in upstream.ancestors:
                if passing := [each for each in upstream.own_reasons[ancestor] if each.kind in _PASSING]:
                    self._mend(ancestor.pin.asset, passing)
        self._mend(facts.asset, reasons, as_input=as_input)

    def _mend_as_it_is(self, pin: Pin, gate: QualityPolicy, level: int) -> None:
        history, wanted = self._reader.history(pin.asset), gate.for_ancestors()
        policy = wanted.model_copy(update={"partition": wanted.partition or pin.partitions})
        faults = [f for f in history.faults(history.head).values() if pin.slices is None or f.slice.key in pin.slices]
        facts = gather_facts(self._reader, pin.asset, policy, at=history.head, now=self._now, faults=faults)
        reasons = [] if pin.asset in gate.ignore else own_reasons(facts)
        walk = {"upstream": wanted, "ignore": gate.ignore, "depth": gate.depth and gate.depth - level}
        facts = replace(facts, policy=policy.model_copy(update=walk))
        goes_on = facts.carry.inputs and level != gate.depth
        upstream = judge_upstream(self._reader, facts, self._now) if goes_on else Upstream()
        self._mend_asset(facts, upstream, reasons, as_input=True)

    def _mend(self, asset: str, reasons: list[Reason], *, as_input: bool = False) -> None:
        """Add the steps for an asset's own reasons. Newest first, since a check also checks older slices again."""
        self.assets[asset] = None
        for reason in reversed(reasons):
            why, run = reason.message, RunKey(reason.dag_id, reason.run_id or "")
            if reason.kind in ("running", "queued") and not self._was_killed(reason):
                self._add("wait", asset, f"Let the check of {asset} in run {run.run_id} finish.", why, run)
                self._emitting[asset] |= {run} if reason.kind == "running" and self._emits(asset, reason) else set()
            elif reason.kind == "failed_load":
                text = f"Load and check run {run.run_id} again, or check the whole of {asset}"
                self._clear("load", asset, text, why, run, reason.task_id, reason.map_index, emits=True)
            elif reason.kind == "lost":
                self._add("check", asset, f"Check the whole of {asset}. If it is a file or a frame, add --whole.", why)
            elif reason.code == "stale":
                paused = f" Is the DAG {run.dag_id} paused?" if run.dag_id else ""
                self._add("load", asset, f"Load new data into {asset}, and check it.{paused}", why)
            elif reason.faults or reason.kind:
                self._check_again(reason)
            elif reason.code == "no_runs":
                other = f"add {asset} to the policy's ignore" if as_input else "correct the name (see `dq status`)"
                self._add("check", asset, f"Check {asset}, or {other}.", why)
            elif reason.code == "unchecked_update":
                self._add("check", asset, f"Check {asset}, which has changed since its last check.", why)
            elif reason.code == "too_few_runs" and len(reasons) == 1:
                whose = "the policy for ancestors" if as_input else "the policy"
                self._add("review", asset, f"Wait for more runs of {asset}, or give {whose} a lower min_runs.", why)
            elif reason.code != "too_few_runs":
                self._add("review", asset, f"Correct the gate's policy or the checks of {asset}: {why}.", why)

    def _was_killed(self, check: Reason) -> bool:
        """A check that is killed cannot record that, so the ledger has it running until its deadline."""
        if not (self._states and check.dag_id and check.run_id and check.task_id):
            return False
        states = self._states(RunKey(check.dag_id, check.run_id), check.task_id)
        return states.get(-1 if check.map_index is None else check.map_index) == "failed"

    def _check_again(self, reason: Reason) -> None:
        asset, history = reason.asset, self._reader.history(reason.asset)
        run = RunKey(reason.dag_id, reason.run_id or "")
        if asset not in self._faults:
            self._faults[asset] = {
                each.position: each for each in history.faults(history.head).values() if not each.pin
            }
        for position in dict.fromkeys(each.position for each in reason.faults) or [reason.position]:
            # A run that only pulls the window's score down may have no open fault.
            fault = self._faults[asset].get(position or 0)
            event = history.event(position) if position and not fault else None
            check = fault or (event if isinstance(event, TaskRun) else None)
            if (fault and fault.kind == "unreachable") or (isinstance(event, TaskRun) and not event.read_its_rows):
                self._repair(asset, f"Make the source of {asset} readable again.", reason.message)
            elif rules := [each.rule for each in reason.faults if each.position == position]:
                rows = f" ({check.slice})" if check and check.slice != Slice() else ""
                text = f"Repair the rows of {asset} that fail {first_few(rules)} in run {run.run_id}{rows}."
                self._repair(asset, text, reason.message)
            found = check or reason
            task = (asset, run.dag_id, found.task_id, found.map_index)
            if (position, *task) in self._visited:
                continue
            self._visited.add((position, *task))
            if self._rechecks.get(task) and fault and _can_be_rechecked(fault):
                self._rechecks[task] -= 1
                continue
            text, emits = f"Check run {run.run_id} of {asset} again", self._emits(asset, found)
            if self._clear("check", asset, text, reason.message, run, found.task_id, found.map_index, emits=emits):
                self._rechecks[task] = SLICES_AT_ONCE * self._wiring(asset, found).rechecks

    def _rebuild(self, asset: str, bad: list[Edge], edges: list[Edge]) -> None:
        self.assets[asset] = None
        builds: dict[object, list[Edge]] = defaultdict(list)
        for edge in bad:
            if edge.built_by:  # A view has nothing to rebuild.
                builds[edge.built_by.instance].append(edge)
        for its in builds.values():
            build, inputs = its[0].built_by, first_few(list(dict.fromkeys(edge.pin.asset for edge in its)))
            assert build is not None
            why, event = f"run {build.run_id} built it from bad data in {inputs}", self._event(asset, build)
            wiring, rows = self._wiring(asset, build), build.slice if isinstance(build, Fault) else None
            sliced = rows is not None and bool(rows.where or rows.as_of or rows.partition)
            text = f"Rebuild {asset}" + f" ({rows})" * sliced
            emits = bool(wiring.emitters) or not isinstance(event, CheckEvent) or self._emits(asset, build)
            triggers = [each.pin for each in edges if each.built_by and each.built_by.key == build.key]
            triggers = [pin for pin in triggers if not pin.inferred]
            comes = build.dag_id and triggers and all(self._emitting[pin.asset] for pin in triggers)
            if event and event.incremental:
                self._add("rebuild", asset, f"Rebuild {asset} with a full refresh, since it is incremental.", why)
            elif build.key in self._cleared:
                self._emitting[asset] |= {build.key} if emits else set()
            elif comes and (not sliced or any(pin.partitions for pin in triggers)):
                new = RunKey(build.dag_id, "")
                self._add(
                    "wait",
                    asset,
                    f"Wait: Airflow starts a new run of {build.dag_id} by itself, which rebuilds {asset}.",
                    why,
                    new,
                )
                self._emitting[asset] |= {new} if emits else set()
            elif wiring.loads:
                first, *also = wiring.loads
                self._clear("rebuild", asset, text, why, build.key, first, None, emits=emits, also=also)
            elif build.dag_id and isinstance(event, CheckEvent) and event.load:
                # Its DAG has no load to clear, and a check that is cleared by itself has rebuilt nothing.
                self._add("rebuild", asset, f"{text}, and check it in a new run of {build.dag_id}.", why)
                self._emitting[asset] |= {RunKey(build.dag_id, "")} if emits else set()
            else:
                self._clear("rebuild", asset, text, why, build.key, build.task_id, build.map_index, emits=emits)

    def _release(self, hold: Hold) -> None:
        asset, run, gate = hold.asset, RunKey(hold.dag_id, hold.run_id or ""), (hold.task_id, hold.map_index)
        why = f"its gate on {asset} {_HELD[hold.state]}"
        if _waits(hold):
            end = f" (at {format_time(hold.waits_until)} UTC)" if hold.waits_until else ""
            text = f"The gate of {hold} is waiting, and will open by itself."
            text += f" If it times out first{end}, clear {_instances(*gate)}."
            self._add("wait", asset, text, why, run, task_id=hold.task_id, map_index=hold.map_index)
            return
        if hold.run_id is None and not self._event_comes(hold):
            self._bring_event(hold, why)
        if self._event_comes(hold) and (hold.event_starts_a_run or hold.run_id is None):
            text = f"Airflow then starts a new run of {hold.dag_id} by itself."
            text += f" Do not clear run {hold.run_id}, or it will publish twice." if hold.run_id else ""
            self._add("wait", asset, text, why, RunKey(hold.dag_id, ""), task_id=hold.task_id)
        elif hold.run_id:
            self._clear("release", asset, f"Release {hold.dag_id}", why, run, *gate, emits=False)
        elif hold.covers:
            self._add("release", asset, f"Start {hold.dag_id} for the data of run {hold.triggers[0].run_id}.", why)
        else:
            text = f"Start a run of {hold.dag_id}, since no asset event will."
            self._add("start", asset, text, why, run, task_id=hold.task_id)

    def _event_comes(self, hold: Hold) -> bool:
        """Whether the steps so far bring an event whose run does the held run's work."""
        emitting = self._emitting[hold.asset]
        if hold.covers:
            return bool(hold.triggers) and (emitting >= {*hold.triggers} or any(not run.run_id for run in emitting))
        return bool(emitting)

    def _bring_event(self, hold: Hold, why: str) -> None:
        """The data was mended some other way, so the check that failed can now pass and emit. A waived one cannot."""
        task, waivers = hold.failed[-1], self._reader.waivers(hold.asset, self._now)
        event = self._reader.history(hold.asset).event(task.position)
        waived = isinstance(event, TaskRun) and any(each.rule is None and each.covers_run(event) for each in waivers)
        if isinstance(event, TaskRun) and not waived and self._emits(hold.asset, event):
            text = f"Check run {task.run.run_id} of {hold.asset} again, so that it emits its event"
            self._clear("check", hold.asset, text, why, task.run, task.task_id, task.map_index, emits=True)

    def _clear(
        self,
        action: Action,
        asset: str,
        text: str,
        why: str,
        run: RunKey,
        task_id: str | None,
        map_index: int | None,
        *,
        emits: bool,
        also: Sequence[str] = (),
    ) -> bool:
        """Add a step that Airflow can take by clearing a task or, where there is none to clear, one for a person."""
        if run.dag_id and task_id and self._states and action != "release":
            live = [index for index, state in self._states(run, task_id).items() if state != "removed"]
            if not live:
                task_id, text = None, f"{text}, in a new run: this Airflow does not have its task"
            elif map_index is not None and map_index not in live:
                # The first instance of a mapped check also checks the rows of those that are gone.
                map_index = min(live)
        if not (run.dag_id and task_id):
            self._add(action, asset, f"{text}.", why, run)
            return False
        text = f"{text}: in run {run.run_id} of {run.dag_id}, clear {_instances(task_id, map_index, also)}."
        if action == "check" and (map_index or 0) > 0 and not self._states:
            text += f" If it is gone, clear {task_name(task_id, 0)}."
        self._add(action, asset, text, why, run, task_id=task_id, map_index=map_index, also=tuple(also))
        self._emitting[asset] |= {run} if emits else set()
        self._cleared |= set() if action == "release" else {run}
        return True

    def _add(self, action: Action, asset: str, text: str, why: str, run: RunKey | None = None, **task: Any) -> None:
        place = {"dag_id": run.dag_id, "run_id": run.run_id or None} if run else {}
        step = Step(action=action, asset=asset, text=text, why=why, **place, **task)
        # A gate on several assets is released once.
        of = None if action in ("release", "start") else asset
        key = (action, run, of, step.task_id, step.map_index) if run else text
        self._steps.setdefault(key, step)

    def _repair(self, asset: str, text: str, why: str) -> None:
        self._repairs.setdefault(text, Step(action="repair", asset=asset, text=text, why=why))

    def _event(self, asset: str, of: OfRun | Reason) -> Execution | None:
        if isinstance(of, Execution):
            return of
        events = self._reader.history(asset).latest_of_run(RunKey(of.dag_id, of.run_id or ""))
        return next((each for each in reversed(events) if of.task_id in (None, each.task_id)), None)

    def _wiring(self, asset: str, of: OfRun | Reason) -> Wiring:
        if (task := (asset, of.dag_id, of.task_id)) not in self._wirings:
            event = self._event(asset, of) if of.dag_id else None
            self._wirings[task] = event.wiring if isinstance(event, CheckEvent) and event.wiring else Wiring()
        return self._wirings[task]

    def _emits(self, asset: str, check: OfRun | Reason) -> bool:
        """Whether the check, or a task downstream of it, emits the asset's event once it passes."""
        wiring = self._wiring(asset, check)
        return wiring.checks.get(check.task_id or "", False) or not {*wiring.emitters}.isdisjoint(wiring.emitters_after)


_HELD = {
    "skipped": "skipped it",
    "failed": "failed",
    "waiting": "is waiting",
    "timed_out": "has timed out",
    "not_started": "was never reached, since the producer failed",
}


def _waits(hold: Hold) -> bool:
    return hold.state == "waiting"


def _instances(task_id: str | None, map_index: int | None, also: Sequence[str] = ()) -> str:
    if also:
        return f"the tasks {', '.join([task_id or '', *also])} and everything downstream of them"
    return f"the task {task_name(task_id or '', map_index)} and everything downstream of it"


def _what_was_read(pin: Pin) -> object:
    return pin.asset, pin.first, pin.last, pin.slices, pin.partitions, pin.unfinished_runs


def _can_be_rechecked(fault: Fault) -> bool:
    """Whether a later check of the same task can reach the fault's rows."""
    rows = fault.slice
    return rows.has_address and bool(rows.where or not rows.table) and not (fault.staged or rows.as_of)
