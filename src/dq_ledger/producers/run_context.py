"""The context of a check: the run that it belongs to, the inputs that its asset was built from, and its start."""

import os
import socket
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta
from itertools import chain
from typing import Any, TypeVar
from uuid import uuid4

from dq_ledger.base.names import asset_name, listed, with_safe_query
from dq_ledger.base.times import now, parse_duration, to_utc
from dq_ledger.errors import DQError, LedgerError
from dq_ledger.ledger.history import History, record
from dq_ledger.ledger.layout import digest
from dq_ledger.ledger.ledger import Ledger
from dq_ledger.ledger.reader import Reader
from dq_ledger.ledger.runs import (
    RUNS,
    CheckSkip,
    CheckStart,
    Fault,
    LoadFailure,
    Pin,
    RunKey,
    RunsEvent,
    Slice,
    TaskRun,
    Wiring,
    slice_of,
)
from dq_ledger.lineage.pins import Build, TriggeringEvent, Unfinished, pin_inputs

# A check without a time limit of its own is presumed dead after this long.
TIME_LIMIT = timedelta(hours=6)

E = TypeVar("E", bound=RunsEvent)


def _this_process() -> str:
    return f"{digest(socket.gethostname())[:8]}/{os.getpid()}"


def process_has_ended(fault: Fault) -> bool:
    """Whether a check's process ran on this machine, and is gone."""
    host, _, pid = (fault.process or "").partition("/")
    if not _this_process().startswith(f"{host}/") or not pid.isdecimal():
        return False
    try:
        os.kill(int(pid), 0)  # Signal 0 only asks whether it is there.
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False


@dataclass(frozen=True)
class RunContext:
    """All that is recorded of a check besides its results."""

    history: History
    run: RunKey
    as_of: datetime
    started_at: datetime = field(default_factory=now)
    task_id: str | None = None
    map_index: int | None = None
    try_number: int | None = None
    iteration: int | None = None
    unnamed: bool = False
    partition: str | None = None
    whole: bool = False
    inputs: tuple[Pin, ...] = ()
    cleared: tuple[str, ...] = ()
    view: bool = False
    incremental: bool = False
    load: str | None = None
    staged: bool = False
    wiring: Wiring | None = None
    # For a window of a stream, the run id of the whole stream.
    stream: str | None = None
    # The position of the check's start, once that is recorded.
    started: int | None = None
    time_limit: timedelta | None = None
    # When the asset's loads are due. Only a task run records these.
    every: float | None = None
    due: tuple[datetime, ...] = ()
    # Whether another check, which has recorded its start and no results, is known to be over.
    has_ended: Callable[[Fault], bool] = process_has_ended
    # Gives the `inputs` and `cleared` of another slice of the same build.
    pins_of: Callable[[Slice], tuple[tuple[Pin, ...], tuple[str, ...]]] | None = None
    # Hides the secrets that Airflow knows of, in all text that is recorded.
    scrub: Callable[[str], str] = str

    @property
    def ledger(self) -> Ledger:
        return self.history.ledger

    @property
    def asset(self) -> str:
        return self.history.asset

    def event_fields(self) -> dict[str, Any]:
        """The fields that every execution's event has."""
        same = ("task_id", "map_index", "try_number", "iteration", "unnamed", "as_of", "partition", "whole")
        same += ("inputs", "cleared", "view", "incremental", "load", "every", "due")  # type: ignore[assignment]
        return {"asset": self.asset, **self.run._asdict(), **{name: getattr(self, name) for name in same}}

    def record(self, event: E) -> E:
        """Append an event of the asset."""
        return record(self.history, event)

    def open_faults(self) -> list[Fault]:
        """The asset's open faults, as they were when this last appended."""
        return list(self.history.faults(self.history.head).values())

    @contextmanager
    def under_way(self, skips: type[BaseException] | tuple[()] = (), **fields: Any) -> "Iterator[RunContext]":
        """Record the check's start and, if the block raises before there are results, that the check died.

        A check that is killed records nothing more, so its slice stays unchecked. If the block raises `skips`, the
        check is recorded as skipped.
        """
        if self.staged:
            yield self
            return
        deadline = now() + (self.time_limit or TIME_LIMIT)
        more = {"wiring": self.wiring, "started": self.started, "deadline": deadline, "process": _this_process()}
        start = self.record(CheckStart(**self.event_fields(), **more, **fields))
        try:
            yield replace(self, started=start.position)
        except BaseException as error:
            ending = self.event_fields() | {"inputs": (), "started": start.position}
            with suppress(LedgerError):  # The recorded start already counts as a fault.
                self.history.know(self.history.chain.head() or start)
                if any(fault.kind == "running" and fault.position == start.position for fault in self.open_faults()):
                    self.record(
                        CheckSkip(**ending) if isinstance(error, skips) else LoadFailure(**ending, in_check=True)
                    )
            raise


def begin(
    ledger: Ledger,
    asset: object,
    *,
    run_id: str | None = None,
    dag_id: str | None = None,
    as_of: str | date | None = None,
    partition: object = None,
    whole: bool = False,
    every: str | timedelta | None = None,
    checked: Mapping[str, Any] | None = None,
    upstream: object = None,
    reads: object = None,
    view: bool = False,
    triggers: Iterable[TriggeringEvent] = (),
    began: datetime | None = None,
    unfinished: Unfinished | None = None,
    **fields: Any,
) -> RunContext:
    """The context of a check that starts now. It notes the version of each input before any data is read.

    `checked` has the check's `ruleset`, `where` and address. An asset that is its own `upstream` is incremental.
    """
    name, started_at, triggers = name_to_record(ledger, asset), now(), tuple(triggers)
    if run_id is not None and not str(run_id).strip():
        raise DQError("the run id is empty; give one, or leave it out to get a new one")
    run = RunKey(dag_id, f"{started_at:%Y%m%dT%H%M%S}-{uuid4().hex[:6]}" if run_id is None else str(run_id))
    named = {_safe_name(ledger, each) for each in listed(upstream)}
    history = History(ledger, name)
    if _was_checked(history, run, fields):
        named, triggers, reads, view = set(), (), None, False
    if view and not named - {name} and not triggers:
        raise DQError(f"the view {name!r} is judged by its inputs, and has none; name them with upstream")
    moment = started_at if as_of is None else min(to_utc(as_of), started_at)
    what = dict(checked or {})
    # A check with `by` labels each slice itself, so the run's partition is ignored.
    label = None if partition is None or what.get("by") else str(partition)
    address = {key: what.get(key) for key in ("source", "location", "table")}
    build = Build(
        name,
        run,
        moment,
        {*named, *(trigger.asset for trigger in triggers)},
        rows=slice_of(moment, label, what.get("where"), **address),
        ruleset=what.get("ruleset"),
        whole=whole or view,
        reads=reads,
        triggers=triggers,
        began=began,
        unfinished=unfinished,
    )
    reader = Reader(ledger)
    inputs, cleared = pin_inputs(ledger, build, reader)
    fields.setdefault("incremental", name in named)
    return RunContext(
        history,
        run,
        moment,
        started_at,
        unnamed=run_id is None,
        partition=label,
        whole=whole,
        every=None if every is None else parse_duration(every).total_seconds(),
        inputs=inputs,
        cleared=cleared,
        view=view,
        pins_of=lambda rows: pin_inputs(ledger, replace(build, rows=rows), reader),
        **fields,
    )


def _was_checked(history: History, run: RunKey, task: Mapping[str, Any]) -> bool:
    """Whether an earlier try of this task has recorded the same load. Then nothing has been rebuilt since."""
    if not task.get("load") or (task.get("try_number") or 1) == 1:
        return False
    same = {name: task.get(name) for name in ("task_id", "map_index", "iteration", "load")}
    events = chain(history.latest_of_run(run), history.first_of_run(run))
    # A check with `by` records the build slice by slice, so only its last task run shows that it finished.
    earlier = (
        each for each in events if not getattr(each, "by", None) or (isinstance(each, TaskRun) and not each.more)
    )
    return any(each.try_number != task["try_number"] and each.model_dump(include=set(same)) == same for each in earlier)


def name_to_record(ledger: Ledger, asset: object) -> str:
    """The asset's name. Raises `DQError` rather than start a history under a name that may hold a secret."""
    if (name := _safe_name(ledger, asset)) != asset_name(asset):
        raise DQError(
            f"the name of the asset {name} has a query, which may hold a secret and would be recorded; "
            "give it a plain name, as in Asset(name=..., uri=...)"
        )
    return name


def _safe_name(ledger: Ledger, asset: object) -> str:
    """The name without secrets. A name that already has a history is kept whole, or that history would be lost."""
    safe = with_safe_query(name := asset_name(asset))
    return name if safe != name and ledger.chain(RUNS, name).last_position() else safe
