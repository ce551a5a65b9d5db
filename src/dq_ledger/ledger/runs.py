"""The events of the `runs` stream, and what each carries forward. docs/ledger-format.md is the specification.

A check appends a `CheckStart` and then a `TaskRun` with its results. Each event also has a `Carry`: a summary of all
events before it, such as the open faults, so that a reader needs only the newest object.
"""

import re
from collections.abc import Mapping
from datetime import datetime
from typing import Any, Literal, NamedTuple

from pydantic import AwareDatetime, Field, field_serializer

from dq_ledger.base.scoring import FailOn, Severity, Status
from dq_ledger.base.times import format_time
from dq_ledger.ledger.events import Event, Record, Stream
from dq_ledger.ledger.layout import digest

_CLOCK = re.compile(
    r"(?i)\b(current_(date|time|timestamp|datetime)|localtime(stamp)?|sys(date|timestamp)|utc_(date|timestamp))\b"
    r"|\b(now|today|yesterday|curdate|get(utc)?date|sys(utc)?datetime|(clock|statement|transaction)_timestamp)\s*\("
    r"|\bunix_timestamp\s*\(\s*\)|'(now|today|yesterday)'"
)
# The keys of a rule that change nothing in its verdict.
_LABELS = {"name", "id", "previous_name", "description", "owner", "response", "weight", "dimension", "review"}


class RunKey(NamedTuple):
    """What the task runs of one run share. Outside Airflow there is no DAG id."""

    dag_id: str | None
    run_id: str


class Slice(Record):
    """Some rows of an asset, or all. Frames and screened batches have no `source` or `table`."""

    partition: str | None = None
    source: str | None = None
    # The database's host and name, or the file's full path. Two sources of one location hold the same data.
    location: str | None = None
    table: str | None = None
    where: str | None = None
    # Set where the rest does not say which rows are meant, as when `where` reads the clock.
    as_of: AwareDatetime | None = None
    # Nobody knows the rows, as after a failed load.
    unknown: bool = False
    # The rows are those for which this has the value `partition`; without one, those of all its slices.
    by: str | None = None

    @property
    def key(self) -> str:
        by, as_of = [self.by] if self.is_one_value else [], self.as_of.timestamp() if self.as_of else None
        return digest(self.partition, self.source, self.table, self.where, as_of, *by)

    @property
    def is_one_value(self) -> bool:
        """Whether it is the rows of one value of `by`."""
        return self.by is not None and self.partition is not None

    @property
    def has_address(self) -> bool:
        return bool(self.source or self.table)

    def same_data(self, other: "Slice") -> bool:
        """Whether both are slices of one table or file."""
        if self.table != other.table:
            return False
        if self.location and other.location:
            return self.location == other.location
        # A connection that was given as an object may have no name.
        return self.source == other.source or (self.table is not None and None in (self.source, other.source))

    def __str__(self) -> str:
        place = (
            self.source if self.table is None else f"{self.table} in {self.location or self.source or 'its database'}"
        )
        parts = [
            self.partition and f"partition {self.partition}",
            place,
            self.where and f"where {self.where}",
            f"as of {format_time(self.as_of)}" if self.as_of else None,
        ]
        return ", ".join(filter(None, parts)) or "all rows"


class Result(Record):
    """One evaluation of one rule: a line that follows its task run's."""

    rule: str
    rule_uid: str
    previous_name: str | None = None
    check: str
    column: str | None = None
    status: Status
    observed: float | None = None
    observed_text: str | None = None
    expected: str | None = None
    message: str | None = None
    severity: Severity = "error"
    dimension: str | None = None
    weight: float = 1.0
    enforce: bool = True
    owner: str | None = None
    response: str | None = None
    duration_ms: float | None = None
    failing_sql: str | None = None
    # The rule allows no failing row, so if it passes on a table, it passes on any part of that table.
    every_row: bool = False
    # What a history check saw, for later runs to be compared with.
    state: dict[str, Any] | None = None
    definition: dict[str, Any] = Field(default_factory=dict)


class Pin(Record):
    """Which version of an input a table was built from.

    The build read it at some time between the input's positions `first` and `last`. Both are 0 if it had no events.
    """

    asset: str
    first: int
    last: int
    inferred: bool = False
    pinned_at: AwareDatetime
    # Of the event at `last`. A chain that expired whole, or lost its newest objects, gives positions out again.
    last_uid: str | None = None
    # The partitions whose events triggered the build; empty if it may have read any.
    partitions: tuple[str, ...] = ()
    reads: str = "all"
    # If only some slices were read: the keys of those among them that were not clean. None stands for all.
    slices: tuple[str, ...] | None = None
    # The DAG id and run id of each run whose load may have been read, and which had a check still to come.
    unfinished_runs: tuple[tuple[str, str], ...] = ()
    # Whether what was read had a fault or was tainted, or had a check still to come.
    state: Literal["clean", "pending", "faulty"] = "clean"
    # A digest of the faults that it saw, and the `last` of the build before this run.
    saw: str | None = None
    since: int = 0
    # If the input is a view: its own inputs at that time.
    inputs: "tuple[Pin, ...]" = ()


class QueryTiming(Record):
    """A query that some rules shared."""

    rules: tuple[str, ...]
    duration_ms: float


class Wiring(Record):
    """How a check sits in its DAG. It is recorded because a gate cannot ask Airflow about another DAG's tasks."""

    # Each task that checks this asset, and whether it emits an asset event.
    checks: dict[str, bool] = Field(default_factory=dict)
    # The tasks downstream of this check that can emit an asset event.
    emitters_after: tuple[str, ...] = ()
    # The tasks that emit this asset's event, and the first of those that build it.
    emitters: tuple[str, ...] = ()
    loads: tuple[str, ...] = ()
    # The check also checks again a few of the slices that it found at fault.
    rechecks: bool = False


class Dataset(Record):
    """The checked data, as OpenLineage names it."""

    namespace: str
    name: str


class OpenLineageRun(Record):
    """The run as which Airflow's OpenLineage provider reported a task, so that a replay makes no second one."""

    namespace: str
    id: str


class OfRun(Record):
    """Something that a task, or a call from outside Airflow, did as part of a run."""

    dag_id: str | None = None
    run_id: str
    task_id: str | None = None
    map_index: int | None = None
    try_number: int | None = None
    # The pass of the Airflow loop that the task is in.
    iteration: int | None = None
    # The caller gave no run id, so no later call can be an attempt of this run.
    unnamed: bool = False
    as_of: AwareDatetime

    @property
    def key(self) -> RunKey:
        return RunKey(self.dag_id, self.run_id)

    @property
    def instance(self) -> tuple[object, ...]:
        """What the attempts of one task instance share."""
        return self.dag_id, self.run_id, self.task_id, self.map_index, self.iteration


class RuleKey(NamedTuple):
    """What tells whether two rules make the same test."""

    # A digest of the rule's definition.
    definition: str
    # A digest of what its templates and the clock made of its SQL; None if that is the same in every run.
    rendering: str | None = None


FaultKind = Literal[
    "blocked", "failed", "running", "died", "unreachable", "stopped", "failed_load", "lost", "tainted", "overdue"
]


class Fault(OfRun):
    """Something that is wrong with a slice, or not known to be right, and the run that found it."""

    id: str
    kind: FaultKind
    slice: Slice
    since: AwareDatetime
    # The event that last recorded it, and the start of that event's check.
    position: int
    started: int
    ruleset: str | None = None
    # The one rule that missed, or all that went unchecked, by their `rule_uid`.
    rules: dict[str, RuleKey] = Field(default_factory=dict)
    owner: str | None = None
    # Of a rule that missed.
    rule: str | None = None
    status: Status | None = None
    observed: str | None = None
    expected: str | None = None
    message: str | None = None
    response: str | None = None
    every_row: bool = False
    # Of a check: its place in its run, and the DAG run or call whose frames a later one replaces.
    slot: str | None = None
    batch: str | None = None
    # A staged table holds other rows by now, so the slice cannot be checked again.
    staged: bool = False
    unreadable: bool = False
    # Of a check that is running.
    deadline: AwareDatetime | None = None
    process: str | None = None
    # Of a tainted slice: the input as it was read, and the load that read it.
    pin: Pin | None = None
    load: str | None = None

    def kind_at(self, moment: datetime) -> FaultKind:
        """Its kind at that moment. A check that is past its deadline counts as dead, though no event says so."""
        return "died" if self.deadline and self.deadline < moment else self.kind

    def closes_gates(self, moment: datetime) -> bool:
        """Whether it closes even a gate with no policy, and will not end by waiting."""
        return self.kind_at(moment) not in ("failed", "running", "tainted")

    @property
    def is_verdict(self) -> bool:
        """Whether a rule was evaluated and did not pass. Other faults are about rows that nobody has checked."""
        return self.kind in ("blocked", "failed")


class Input(OfRun):
    """The latest build from one input."""

    pin: Pin
    ruleset: str | None = None
    partition: str | None = None


class FaultPage(Record):
    """An object that holds faults for which the carry has no room."""

    name: str = Field(pattern=r"^[0-9]{10}-[0-9a-f]{64}$")
    lines: int
    written_at: AwareDatetime


class Reach(Record):
    """The greatest `as_of` and partition label of a chain's task runs so far."""

    as_of: AwareDatetime | None = None
    partition: str | None = None
    # A greater `as_of`, which lay in the future for a later writer. One of the two clocks was wrong.
    ahead: AwareDatetime | None = None

    def latest(self, moment: datetime) -> datetime | None:
        """The greatest `as_of` that is believed at that moment."""
        return max(self.as_of, self.ahead) if self.as_of and self.ahead and self.ahead <= moment else self.as_of


class NewestRun(Record):
    """Where a ruleset's newest scored run is: all of its objects lie in `first` to `last`."""

    dag_id: str | None
    run_id: str
    task_id: str | None
    as_of: AwareDatetime
    first: int
    last: int
    partitioned: bool = False
    # When the ruleset's latest check in that run began.
    checked_at: AwareDatetime | None = None
    # That check's source, and whether it covered less than the whole asset.
    source: str | None = None
    sliced: bool = False
    # The ruleset's next check goes on to recheck the faults after this position.
    rechecked_to: int = 0

    @property
    def key(self) -> RunKey:
        return RunKey(self.dag_id, self.run_id)


class Fingerprint(NamedTuple):
    """What a check saw, to tell whether the next one sees other data. All but `rows` are digests."""

    slice: str
    rules: str
    rows: int | None
    figures: str


class Arrival(OfRun):
    """The latest check that saw new data, and when the asset will be overdue. See overdue.py."""

    position: int
    checked_at: AwareDatetime
    partition: str | None = None
    overdue_at: AwareDatetime | None = None
    # The ruleset, DAG and task whose checks say when loads are due; the seconds between loads, if no timetable does.
    ruleset: str | None = None
    owner: str | None = None
    every: float | None = None
    paced_by: tuple[str | None, str | None] = (None, None)
    seen: tuple[Fingerprint, ...] = ()


class Marks(Record):
    """What a check by slices saw, from which the next one tells what has changed. Each mark is a digest."""

    # No older slice was looked at.
    since: AwareDatetime
    # Of the rules, and how they were run.
    rules: str
    # By label: of the slice's files, or of its number of rows and its greatest `changed`.
    slices: dict[str, str]
    # The slices to check again even if they do not change.
    again: tuple[str, ...] = ()
    # By the mark of a file, the slices that it holds rows of; and the marks of the other files, parted by spaces.
    files: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    other_files: str = ""

    def labels_of_files(self) -> dict[str, tuple[str, ...]]:
        return dict.fromkeys(self.other_files.split(), ()) | self.files


class Carry(Record):
    """A summary of all earlier events, kept in each object so that a reader needs only the newest."""

    reach: Reach = Field(default_factory=Reach)
    reach_before: Reach = Field(default_factory=Reach)
    scored: bool = False
    rulesets: dict[str, NewestRun] = Field(default_factory=dict)
    # The latest runs' `run_first`, by the digest of their key; and for one that came back after long, where it did.
    recent_runs: dict[str, int] = Field(default_factory=dict)
    returned_at: dict[str, int] = Field(default_factory=dict)
    inputs: tuple[Input, ...] = ()
    view: bool = False
    # The open faults are those of the `pages`, less the `closed`, and then these. See overflow.py.
    faults: tuple[Fault, ...] = ()
    closed: tuple[str, ...] = ()
    pages: tuple[FaultPage, ...] = ()
    # The latest position at which a fault was closed.
    mended: int = 0
    arrival: Arrival | None = None
    # The position of the latest `Marks` of each recent check by slices, by its `marks_key`.
    marks: dict[str, int] = Field(default_factory=dict)

    @field_serializer("faults", "inputs")
    def _without_defaults(self, values: tuple[Record, ...]) -> list[dict[str, Any]]:
        return [value.model_dump(mode="json", exclude_defaults=True) for value in values]


class RunsEvent(Event):
    """Any event of the `runs` stream."""

    carry: Carry = Field(default_factory=Carry)


class Execution(OfRun, RunsEvent):
    """An event that is part of a run."""

    partition: str | None = None
    # It stands for every slice of its partition or, if it has none, of the asset.
    whole: bool = False
    inputs: tuple[Pin, ...] = ()
    inputs_inherited: bool = False
    # The asset has no data of its own; or it was built on its own earlier rows.
    view: bool = False
    incremental: bool = False
    # Differs whenever the Airflow tasks before this one have run again.
    load: str | None = None
    # The ids of tainted slices whose inputs' checks have since passed.
    cleared: tuple[str, ...] = ()
    # No object of this run has a lower position.
    run_first: int = 0


class CheckEvent(Execution):
    """What the start of a check and its results both say."""

    ruleset: str
    # The file, URL or connection that was checked.
    source: str | None = None
    location: str | None = None
    table: str | None = None
    where: str | None = None
    by: str | None = None
    # A screened batch is not known by its path.
    screened: bool = False
    # What each template in the rules' SQL became.
    rendered: dict[str, str] = Field(default_factory=dict)
    wiring: Wiring | None = None
    # The position of this check's start.
    started: int | None = None

    @property
    def slice(self) -> Slice:
        address = {} if self.screened else {"source": self.source, "location": self.location, "table": self.table}
        return slice_of(self.as_of, self.partition, self.where, by=self.by, **address)


class CheckStart(CheckEvent):
    """A check has begun. Until its results come, its slice is unchecked."""

    kind: Literal["check_start"] = "check_start"
    rules: dict[str, RuleKey] = Field(default_factory=dict)
    owner: str | None = None
    deadline: AwareDatetime
    # A digest of the host's name, and the process id.
    process: str | None = None


class TaskRun(CheckEvent):
    """One execution of a ruleset."""

    kind: Literal["task_run"] = "task_run"
    checked_at: AwareDatetime
    rows: int | None = None
    # Delta's version, or the id of Iceberg's snapshot.
    table_version: str | None = None
    fail_on: FailOn = "error"
    unreachable: bool = False
    # It was a file that is there, and cannot be read.
    unreadable: bool = False
    # A stream was not read to its end.
    stopped: bool = False
    # For a window of a stream, the run id of the whole stream.
    stream: str | None = None
    staged: bool = False
    # Another tool worked the results out. A task may record several such sets for one asset.
    external: bool = False
    promotes: int | None = None
    # A later check made this attempt, to see whether a fault was mended.
    recheck: bool = False
    rechecked_to: int = 0
    # With `by`: when the slice's day is over, and whether more slices of this check follow.
    slice_end: AwareDatetime | None = None
    more: bool = False
    # The last of them has the labels of all.
    slices: tuple[str, ...] = ()
    marks: Marks | None = None
    # The starts of other checks whose process was found to be gone.
    dead: tuple[int, ...] = ()
    quarantine: str | None = None
    dead_letter: str | None = None
    queries: tuple[QueryTiming, ...] = ()
    dataset: Dataset | None = None
    openlineage_run: OpenLineageRun | None = None
    # The seconds between the asset's loads; or else when its next two loads are due, by its DAG's timetable.
    every: float | None = None
    due: tuple[AwareDatetime, ...] = ()
    # Derived by `history.summed`, so that no reader derives them another way.
    slot: str = ""
    points: int = 0
    points_possible: int = 0
    score: float | None = None
    blocked: bool = False
    passed: int = 0
    warned: int = 0
    failed: int = 0
    errored: int = 0
    skipped: int = 0
    results: tuple[Result, ...] = ()

    @property
    def subject(self) -> str:
        """What the attempts of one check share, whatever their run ids: ruleset, slice and `as_of`."""
        # Rules that are given in a DAG take their task's name, which another DAG may use for other rules.
        dag_id = self.dag_id if self.ruleset == self.task_id else None
        return digest(self.ruleset, dag_id, self.slice.key, self.as_of.timestamp())

    @property
    def read_its_rows(self) -> bool:
        no_query_ran = self.rows is None and not self.external and self.errored and not (self.passed or self.failed)
        return not (self.unreachable or no_query_ran)


class Lineage(Execution):
    """A task that has no checks rebuilt the asset from these inputs."""

    kind: Literal["lineage"] = "lineage"


class LoadFailure(Execution):
    """A load failed, or with `in_check` a check did before it had results."""

    kind: Literal["load_failure"] = "load_failure"
    in_check: bool = False
    # The position of that check's start, if it is known.
    started: int | None = None


class CheckSkip(Execution):
    """A check that had started was called off, as when its function skips the task."""

    kind: Literal["check_skip"] = "check_skip"
    started: int


class Retirement(RunsEvent):
    """A ruleset has ended, and its faults with it."""

    kind: Literal["retirement"] = "retirement"
    ruleset: str
    by: str
    reason: str | None = None


class Upgrade(RunsEvent):
    """Nothing happened, but the chain now has a carry of this format."""

    kind: Literal["upgrade"] = "upgrade"


RUNS: Stream[RunsEvent] = Stream(
    "runs", RunsEvent, (TaskRun, CheckStart, CheckSkip, Lineage, LoadFailure, Retirement, Upgrade)
)


def slice_of(as_of: datetime, partition: str | None, where: str | None, **address: Any) -> Slice:
    """The slice that a check of that `as_of` covers. `address` is its source, location and table."""
    where = " ".join((where or "").split()) or None
    return Slice(partition=partition, where=where, as_of=as_of if where and _CLOCK.search(where) else None, **address)


def marks_key(event: CheckEvent) -> str:
    """What the checks by slices share that can use each other's marks."""
    return digest(event.ruleset, event.location or event.source, event.table, event.where, event.by)


def rule_key(definition: Mapping[str, Any], rendered: Mapping[str, str], as_of: datetime) -> RuleKey:
    """The key of a rule, as it was run with those templates at that time."""
    written = (definition.get(key) for key in ("where", "sql", "to_where"))
    varying = [rendered[text] for text in written if isinstance(text, str) and text in rendered]
    if reads_clock(definition, rendered):
        varying.append(as_of.isoformat())
    test = repr(sorted(item for item in definition.items() if item[0] not in _LABELS))
    return RuleKey(digest(test)[:12], digest(*varying)[:12] if varying else None)


def reads_clock(definition: Mapping[str, Any], rendered: Mapping[str, str]) -> bool:
    """Whether a rule would mean other rows at another time. An expression is held against every row at any time."""
    keys = ("where", "to_where") if definition.get("check") == "expression" else ("where", "to_where", "sql")
    return any(isinstance(text := definition.get(key), str) and _CLOCK.search(rendered.get(text, text)) for key in keys)
