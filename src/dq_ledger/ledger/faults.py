"""How each event opens and closes an asset's faults. Gates, views, alerts and pages all go by this.

Say Tuesday's check starts: that opens a `running` fault on Tuesday's slice. Its results close that fault, and open a
`blocked` one for each rule that blocks. Wednesday's results leave those open, since they are of other rows. A later
check of Tuesday's rows closes them if the rules pass. `changes_of` is that step for one event, and each object of the
ledger stores the faults that are open after it.
"""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any, Literal

from dq_ledger.base import scoring
from dq_ledger.ledger.layout import digest
from dq_ledger.ledger.runs import (
    Carry,
    CheckEvent,
    CheckSkip,
    CheckStart,
    Execution,
    Fault,
    FaultKind,
    Input,
    Lineage,
    LoadFailure,
    OfRun,
    Result,
    Retirement,
    RuleKey,
    RunsEvent,
    Slice,
    TaskRun,
    rule_key,
)

# The open faults by their id.
Faults = Mapping[str, Fault]
# What an event does to them: None closes one.
Changes = dict[str, Fault | None]
# How a check covers a slice: it read those rows or rows that replaced them, or it read a table that holds them.
Cover = Literal["same", "replaced", "table"]

# A check with no task before it has this and its run id as its `load`. It ends only taint that its own DAG recorded.
NO_LOAD = "none:"


def changes_of(event: RunsEvent, faults: Faults, carry: Carry) -> Changes:
    """What an event does to the faults. Those and `carry` are as they were before it."""
    if isinstance(event, Retirement):
        return {each.id: None for each in faults.values() if each.ruleset == event.ruleset and each.kind != "tainted"}
    if not isinstance(event, Execution) or (isinstance(event, TaskRun) and event.staged):
        return {}
    changes = dict(_taint(event, faults, carry)) if is_build(event) else {}
    if isinstance(event, CheckStart):
        changes |= _start(event, faults)
    elif isinstance(event, TaskRun):
        changes |= _Results(event, carry).changes(faults)
    elif isinstance(event, LoadFailure):
        changes |= _failure(event, faults, carry)
    elif isinstance(event, CheckSkip):
        changes |= {each.id: None for each in faults.values() if _is_start(each, event.started)}
    elif not carry.scored:
        # An asset that is never checked would stay at fault for ever, so here a load that succeeds is enough.
        mended = (each for each in faults.values() if each.kind == "failed_load" and _same_label(each, event))
        changes |= {each.id: None for each in mended if each.key == event.key or not event.incremental}
    return changes


def applied(faults: Faults, changes: Changes) -> dict[str, Fault]:
    """The faults after those changes."""
    after = dict(faults)
    for name, fault in changes.items():
        if fault is None:
            after.pop(name, None)
        else:
            after[name] = fault
    return after


def is_build(event: RunsEvent) -> bool:
    """Whether the event says that the asset was rebuilt. A check says so at its start or, with `by`, per slice."""
    named = isinstance(event, CheckEvent | Lineage) and bool(event.inputs) and not event.inputs_inherited
    if isinstance(event, CheckEvent) and event.by:
        return named and isinstance(event, TaskRun)
    return named and not (isinstance(event, TaskRun) and (event.staged or event.started))


def is_sliced(rows: Slice, whole: bool, ruleset: str | None, carry: Carry) -> bool:
    """Whether these rows are only a part of the asset. `ruleset` is None for a build that has no check."""
    if whole:
        return rows.partition is not None
    if ruleset is None:
        return rows.partition is not None or any(run.sliced for run in carry.rulesets.values())
    # A file is the whole asset only while its path stays the same.
    earlier = carry.rulesets.get(ruleset)
    another_file = rows.table is None and earlier is not None and rows.source not in (None, earlier.source)
    return bool(rows.where or rows.partition or another_file)


def cover(event: CheckEvent, rows: Slice, fault: Fault) -> Cover | None:
    """How the event, which is of those `rows`, covers the slice of a fault."""
    its = fault.slice
    replaces = event.whole and rows.partition in (None, its.partition) and not _is_elsewhere(rows, its)
    if replaces and _is_later(event, fault) and not (rows.by and _same_rows(rows, its)):
        return "replaced"
    if _ends_slices(event) and its.partition is None and (its.by or not fault.is_verdict):
        rows = rows.model_copy(update={"partition": None})
    # Only a table is known to hold the rows of every label. A file of one name may have been written over.
    spans = (rows.where is None and rows.by is None) and (
        rows.partition == its.partition or rows.table or (rows.source and not rows.partition)
    )
    if not (spans or _same_rows(rows, its)) or its.unknown or not rows.same_data(its):
        return None
    if not rows.has_address:
        # The frames of one DAG run or call stand side by side, and those of the next replace them.
        replaced = fault.batch not in (None, _batch(event)) and _is_later(event, fault)
        if not (replaced or fault.slot == _slot(event) or fault.batch is None):
            return None
        if replaced and _same_rows(rows, its):
            return "replaced"
    return "same" if _same_rows(rows, its) else "table"


def is_own(event: CheckEvent, fault: Fault) -> bool:
    """Whether the event is of the task or the rule file that found the fault."""
    if event.task_id is None or fault.task_id is None:
        return event.ruleset == fault.ruleset
    same_task = (event.dag_id, event.task_id, event.map_index) == (fault.dag_id, fault.task_id, fault.map_index)
    # A task may go on to another ruleset. But with other tools' results, or in a loop, it may have several at once.
    several = (isinstance(event, TaskRun) and event.external) or event.iteration is not None
    return same_task and (event.ruleset == fault.ruleset or not several)


def is_retry(event: CheckEvent, fault: Fault) -> bool:
    """Whether the event is another try at a check that never read its rows, though it may name other rows."""
    # A file that exists and cannot be read is bad data. Checking another file does not mend it.
    if fault.unreadable or not _same_label(fault, event):
        return False
    if fault.task_id is not None:
        return event.instance == fault.instance and is_own(event, fault)
    return event.task_id is None and event.ruleset == fault.ruleset and (fault.unnamed or event.key == fault.key)


def lost(name: str, position: int, moment: datetime, carry: Carry) -> dict[str, Fault]:
    """A lost object may have held faults, so each live ruleset gets one `lost` fault in their place."""
    fields: dict[str, Any] = {
        "as_of": carry.reach.as_of or moment,
        "since": moment,
        "position": position,
        "started": position,
    }
    fields |= {"kind": "lost", "slice": Slice(unknown=True), "run_id": f"lost-{position}"}
    rulesets: Iterable[str | None] = carry.rulesets if carry.rulesets else (None,)
    faults = (Fault(id=digest("lost", name, each), ruleset=each, **fields) for each in rulesets)
    return {fault.id: fault for fault in faults}


def same_builder(event: Execution, earlier: Input | Fault) -> bool:
    """Whether a build replaces an earlier one. If so, inputs that only the earlier one named are dropped."""
    ruleset = event.ruleset if isinstance(event, CheckEvent) else None
    alike = event.dag_id is not None or None in (ruleset, earlier.ruleset) or ruleset == earlier.ruleset
    # The tasks of one run may each name some of the inputs.
    beside = event.key == earlier.key and event.instance != earlier.instance
    return event.dag_id == earlier.dag_id and alike and not beside


def slot_of(event: CheckEvent, *, external: bool = False) -> str:
    """A check's place in its run. Of the task runs in one slot, the latest supersedes the others."""
    rows = (event.ruleset, event.table, event.where, event.partition)
    if event.task_id is None:
        return digest(*event.key, *rows)
    scope: tuple[str | int | None, ...] = ()
    if event.by and event.partition is not None:
        return digest(*event.key, event.task_id, event.map_index, *rows)
    if event.iteration is not None:
        # A pass that checks the same rows of a table again is a later attempt. A file or a frame may be a new batch.
        scope = (*rows, None if event.table else event.iteration)
    elif external:
        scope = (event.ruleset, event.table, event.partition)
    return digest(*event.key, event.task_id, event.map_index, *scope)


def _start(event: CheckStart, faults: Faults) -> Changes:
    # A task starts again once its function has said what to check.
    earlier: Changes = {each.id: None for each in faults.values() if event.started and _is_start(each, event.started)}
    more = {"rules": event.rules, "owner": event.owner, "deadline": event.deadline, "process": event.process}
    fault = _unchecked(event, "running", event.slice, faults, **more)
    return earlier | {fault.id: fault}


def _failure(event: LoadFailure, faults: Faults, carry: Carry) -> Changes:
    rows = Slice(partition=event.partition, unknown=True)
    if not event.in_check:
        fault = _fault(event, "failed_load", rows, faults, digest("load", *map(str, event.instance), event.partition))
        return {fault.id: fault}
    started = [each for each in faults.values() if _is_start(each, event.started) or _is_same_try(each, event)]
    if started:
        return {each.id: _as_dead(each) for each in started}
    # It died before it could say what it would check.
    task = (event.dag_id, event.task_id)
    ruleset = next((name for name, run in carry.rulesets.items() if (run.dag_id, run.task_id) == task), None)
    fault = _fault(
        event, "died", rows, faults, digest("died", *map(str, event.instance), event.partition), ruleset=ruleset
    )
    return {fault.id: fault}


class _Results:
    """What a task run's results do to the faults."""

    def __init__(self, event: TaskRun, carry: Carry) -> None:
        self.event, self.rows = event, event.slice
        self.in_force = [result for result in event.results if result.enforce]
        self.whole_asset = self._reads_whole_asset(carry)
        self._keys: dict[str, RuleKey] = {}

    def _reads_whole_asset(self, carry: Carry) -> bool:
        event, rows, earlier = self.event, self.rows, carry.rulesets.get(self.event.ruleset)
        if event.by:
            return _ends_slices(event) and rows.where is None
        if rows.table is not None and rows.where is None:  # Whatever label the check has.
            return True
        if event.recheck or is_sliced(rows, event.whole, event.ruleset, carry):
            return False
        # One day's file looks like the whole asset, until a later run reads another.
        read_again = earlier is not None and not earlier.sliced and earlier.as_of < event.as_of
        return rows.source is None or event.whole or event.promotes is not None or read_again

    def changes(self, faults: Faults) -> Changes:
        event = self.event
        changes: Changes = {}
        # A check says nothing of what was found or loaded after it began.
        began = event.started or event.position
        has_verdict = event.read_its_rows and (event.points_possible > 0 or event.rows == 0)
        # Of thousands of faults, a check of one slice can settle only that slice's verdicts.
        one_slice = (
            (self.rows.where, self.rows.partition) if self.rows.where and not (event.whole or event.slices) else None
        )
        for fault in faults.values():
            if one_slice and fault.rule and (fault.slice.where, fault.slice.partition) != one_slice:
                continue
            if fault.kind == "running" and fault.position in event.dead:
                fault = changes[fault.id] = _as_dead(fault)
            if _is_start(fault, event.started) and not event.recheck:
                changes |= {} if event.more else {fault.id: None}
            elif has_verdict and fault.started <= began and fault.kind != "tainted":
                left = self._left_of(fault)
                changes |= {} if left is fault else {fault.id: left}
        return changes | {fault.id: fault for fault in self._opened(faults)}

    def _opened(self, faults: Faults) -> Iterator[Fault]:
        event = self.event
        if not event.read_its_rows or event.stopped:
            rules = {result.rule_uid: self._key(result) for result in self.in_force}
            first = next(filter(scoring.misses, self.in_force), None)
            told = {"owner": first.owner, "message": first.message} if first else {}
            kind: FaultKind = "stopped" if event.read_its_rows else "unreachable"
            yield _unchecked(event, kind, self.rows, faults, rules=rules, unreadable=event.unreadable, **told)
        for result in self.in_force if event.read_its_rows else ():
            blocks = scoring.blocks(result, event.fail_on)
            if blocks or result.status in ("fail", "error"):
                key = self._key(result)
                checker = (event.dag_id, event.task_id, event.map_index, event.ruleset)
                name = digest(*_place(event, self.rows), *checker, result.rule_uid, key.rendering)
                yield _fault(
                    event,
                    # Rows that blocked, and still fail, stay blocked even if this check has fail_on="never".
                    "blocked" if blocks or (name in faults and faults[name].kind == "blocked") else "failed",
                    self.rows,
                    faults,
                    name,
                    rules={result.rule_uid: key},
                    observed=result.observed_text,
                    # No row of an empty slice fails, so a check of the whole table must not close this fault.
                    every_row=result.every_row and event.rows != 0,
                    **result.model_dump(include={"rule", "status", "expected", "message", "owner", "response"}),
                )

    def _left_of(self, fault: Fault) -> Fault | None:
        """The fault without the rules that these results settle, or None if they close it."""
        event = self.event
        if fault.slice.unknown:
            return None if self._vouches_for_unknown_rows(fault) else fault
        # Outside Airflow, a check that is running may be another call's.
        never_read = fault.kind in ("died", "unreachable") or (fault.kind == "running" and fault.task_id is not None)
        if never_read and not event.recheck and is_retry(event, fault):
            return None
        if (how := cover(event, self.rows, fault)) is None:
            return fault
        own = is_own(event, fault)
        # Each check of a run owes its own results. A decorated one starts before it knows what it will check.
        beside = not own and event.key == fault.key and event.wiring and fault.task_id in event.wiring.checks
        if beside and fault.kind in ("running", "died"):
            return fault
        if not fault.rules:
            return None if own and how != "table" else fault
        left = {uid: key for uid, key in fault.rules.items() if not self._settles(fault, uid, key, how, own)}
        return fault if len(left) == len(fault.rules) else fault.model_copy(update={"rules": left}) if left else None

    def _settles(self, fault: Fault, uid: str, key: RuleKey, how: Cover, own: bool) -> bool:
        """Whether these results replace the fault's verdict on one rule. If the rule misses, a new fault opens."""
        event = self.event
        if own:
            found = [result for result in self.in_force if uid in (result.rule_uid, result.previous_name)]
            if not found:
                return self._has_dropped_rules(fault, how)
        else:
            found = [result for result in self.in_force if self._key(result).definition == key.definition]
        for result in found:
            ours = self._key(result).rendering
            # A rule whose SQL has been edited is rendered another way for the same rows.
            edited = own and (None in (ours, key.rendering) or event.as_of == fault.as_of)
            if not (ours == key.rendering or edited or how == "replaced"):
                continue
            if result.status == "skipped" and event.rows != 0 and (event.external or event.stopped or not own):
                continue
            if how == "table":
                holds = result.status == "pass" and result.every_row and (fault.every_row or not fault.is_verdict)
            else:
                blocks = scoring.blocks(result, event.fail_on)
                eased = fault.kind == "blocked" and result.status in ("fail", "error") and not blocks
                holds = (
                    (own and not eased) or not fault.is_verdict or result.status not in ("fail", "error", fault.status)
                )
            if holds:
                return True
        return False

    def _has_dropped_rules(self, fault: Fault, how: Cover) -> bool:
        """Whether a rule that is missing from these results was removed for good, and not just skipped today."""
        event = self.event
        if event.external and event.key == fault.key and event.source is None:
            return False  # A run may record another tool's results a few at a time.
        # A task that picks lighter rules for the weekend says nothing of Friday's rows.
        return event.ruleset == fault.ruleset or (how != "table" and not event.recheck)

    def _vouches_for_unknown_rows(self, fault: Fault) -> bool:
        """Whether this check has read whatever a failed load, or a check that died early, may have left."""
        event = self.event
        if fault.kind == "died":
            if event.instance == fault.instance:
                return _same_label(fault, event)
            renamed = event.dag_id == fault.dag_id and event.wiring and fault.task_id not in event.wiring.checks
            if event.key == fault.key or (renamed and event.as_of == fault.as_of):
                return bool(renamed) and _same_label(fault, event)
            # Another task may have fewer rules, so its results are not enough.
            if not (renamed or fault.ruleset in (None, event.ruleset) or is_own(event, fault)):
                return False
        elif fault.ruleset not in (None, event.ruleset):
            return False
        # A promotion says that audited data was published just now, whenever the audit was.
        if not (event.started or event.promotes or event.checked_at >= fault.since):
            return False
        if event.key == fault.key and _same_label(fault, event):
            return True
        if fault.slice.partition is not None and fault.slice.partition == event.partition:
            return True
        # A table is read as it is now. A file or a frame of an earlier run is not what a later load wrote.
        return self.whole_asset and (self.rows.table is not None or _is_later(event, fault))

    def _key(self, result: Result) -> RuleKey:
        if result.rule_uid not in self._keys:
            # Of another tool's rule, its name is all that tells what it tests.
            named = {"rule": result.rule_uid} if self.event.external or not result.definition else {}
            definition = result.definition | named
            self._keys[result.rule_uid] = rule_key(definition, self.event.rendered, self.event.as_of)
        return self._keys[result.rule_uid]


def _taint(event: Execution, faults: Faults, carry: Carry) -> Iterable[tuple[str, Fault | None]]:
    """A build ends the taint of the slices that it replaces, and taints its own if an input was not clean."""
    ruleset = event.ruleset if isinstance(event, CheckEvent) else None
    rows = event.slice if isinstance(event, CheckEvent) else Slice(partition=event.partition)
    sliced = is_sliced(rows, event.whole, ruleset, carry)
    if sliced and ruleset is None and event.partition is None:
        rows = Slice(as_of=event.as_of)
    named = {pin.asset for pin in event.inputs}
    # Late rows and compaction change a slice just as a rebuild does, so by slices a run replaces only its own rows.
    its_run: tuple[str | None, ...] = event.key if rows.by else ()
    for fault in faults.values():
        if fault.pin is None:
            continue
        # A check that is cleared by itself has rebuilt nothing.
        rebuilt = not event.incremental and (event.load is None or event.load != fault.load)
        rebuilt &= event.load != NO_LOAD + event.run_id or event.dag_id == fault.dag_id
        rebuilt &= its_run in ((), fault.key)
        replaces = (_rebuilds if sliced else _rebuilds_whole)(event, rows, fault) and not _is_elsewhere(
            rows, fault.slice
        )
        ours = fault.pin.asset in named or same_builder(event, fault)
        if fault.id in event.cleared or event.view or (rebuilt and replaces and ours):
            yield fault.id, None
    for pin in event.inputs:
        if pin.state != "clean" and not event.view:
            # An increment that saw other faults keeps its own taint, and so does a check's earlier attempt.
            increment = (rows.key, rows.location, pin.saw or event.position)
            build = (*_place(event, rows), event.load, *its_run, *([pin.saw] if its_run else []))
            name = digest("taint", pin.asset, *(increment if event.incremental else build))
            if name not in faults or not (event.load or event.incremental):
                yield name, _fault(event, "tainted", rows, faults, name, pin=pin, load=event.load)


def _rebuilds(event: Execution, rows: Slice, fault: Fault) -> bool:
    """Whether a build of one slice replaces a tainted slice."""
    its = fault.slice
    if event.whole and rows.partition == its.partition:
        return True
    if not (rows.has_address and its.has_address) and event.instance == fault.instance:
        return _same_label(fault, event) and rows.where == its.where
    return _same_rows(rows, its) and rows.same_data(its)


def _rebuilds_whole(event: Execution, rows: Slice, fault: Fault) -> bool:
    """Whether a build with no `where` or label replaces a tainted slice."""
    if event.whole or rows.table or isinstance(event, Lineage):
        return True
    if rows.source:  # A file holds no other file's rows.
        return rows.same_data(fault.slice) or not fault.slice.has_address
    # The other frames of its run hold other rows.
    return event.key != fault.key or event.instance == fault.instance


def _unchecked(event: CheckEvent, kind: FaultKind, rows: Slice, faults: Faults, **fields: Any) -> Fault:
    name = digest(
        "unchecked", *_place(event, rows), _slot(event), kind, event.try_number if kind == "running" else None
    )
    return _fault(event, kind, rows, faults, name, **fields)


def _fault(event: Execution, kind: FaultKind, rows: Slice, faults: Faults, name: str, **fields: Any) -> Fault:
    if isinstance(event, CheckEvent):
        fields |= {"ruleset": event.ruleset, "slot": _slot(event), "batch": None if rows.has_address else _batch(event)}
    earlier = faults.get(name)
    began = event.started if isinstance(event, TaskRun) else None
    end = event.slice_end if isinstance(event, TaskRun) else None
    return Fault(
        **event.model_dump(include=set(OfRun.model_fields)) | {"as_of": min(end or event.as_of, event.as_of)},
        id=name,
        kind=kind,
        slice=rows,
        since=earlier.since if earlier and earlier.kind == kind != "failed_load" else event.recorded_at,
        position=event.position,
        started=began or event.position,
        staged=isinstance(event, TaskRun) and event.promotes is not None,
        **fields,
    )


def _ends_slices(event: CheckEvent) -> bool:
    """Whether a check by slices is complete with this event. It then stands for a check of all their rows."""
    return isinstance(event, TaskRun) and event.by is not None and not (event.more or event.recheck)


def _as_dead(fault: Fault) -> Fault:
    return fault.model_copy(update={"kind": "died", "deadline": None, "process": None})


def _is_start(fault: Fault, position: int | None) -> bool:
    return fault.kind in ("running", "died") and fault.position == position


def _is_same_try(fault: Fault, event: LoadFailure) -> bool:
    same = event.task_id is not None and (fault.instance, fault.try_number) == (event.instance, event.try_number)
    return same and fault.kind in ("running", "died")


def _place(event: Execution, rows: Slice) -> tuple[str | None, ...]:
    """What tells one slice from another. Frames that stand side by side differ only by their place in the run."""
    return rows.key, rows.location, _slot(event) if isinstance(event, CheckEvent) and not rows.has_address else None


def _slot(event: CheckEvent) -> str:
    return event.slot if isinstance(event, TaskRun) else slot_of(event)


def _batch(event: CheckEvent) -> str:
    stream = event.stream if isinstance(event, TaskRun) else None
    return digest(event.dag_id, stream or event.run_id) if event.task_id or stream else event.uid


def _same_rows(one: Slice, other: Slice) -> bool:
    same = one.where == other.where and one.partition == other.partition and one.as_of == other.as_of
    return same and one.same_data(other) and (one.by == other.by or one.partition is None)


def _is_elsewhere(one: Slice, other: Slice) -> bool:
    """Whether two tables are in different databases, such as staging and production."""
    return bool(one.table and other.table) and not one.same_data(other.model_copy(update={"table": one.table}))


def _same_label(fault: Fault, event: Execution) -> bool:
    return None in (fault.slice.partition, event.partition) or fault.slice.partition == event.partition


def _is_later(event: Execution, fault: Fault) -> bool:
    """Whether the event's data is no older than the fault's. A time that has not yet come was a wrong clock's."""
    return event.as_of >= fault.as_of or fault.as_of > event.recorded_at
