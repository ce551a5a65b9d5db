"""The events of the `decisions` stream: what a gate decided, and all that it takes to decide it again."""

from typing import Any, Literal

from pydantic import AwareDatetime, Field

from dq_ledger.base.scoring import Status
from dq_ledger.ledger.events import Event, Record, Stream

# The codes that this release gives. Codes and actions are read as any text, so that later releases can add some.
Code = Literal[
    "no_runs",
    "too_few_runs",
    "low_score",
    "blocked",
    "stale",
    "rule_not_passed",
    "incomplete",
    "unchecked_update",
    "upstream",
]
# What a step of a plan does. A person has to `repair` and `review`; Airflow can do the rest where it has the task.
Action = Literal["repair", "check", "load", "rebuild", "release", "start", "wait", "review"]


class FailedRule(Record):
    """A rule that missed."""

    rule: str
    rule_uid: str
    ruleset: str
    position: int
    status: Status
    observed: str | None = None
    expected: str | None = None
    message: str | None = None
    owner: str | None = None
    response: str | None = None


class Reason(Record):
    """One cause of a closed gate."""

    code: str
    asset: str
    message: str
    dag_id: str | None = None
    run_id: str | None = None
    position: int | None = None
    # For open faults: their task, kind and ids, and their slice in words.
    task_id: str | None = None
    map_index: int | None = None
    fault_ids: tuple[str, ...] = ()
    kind: str | None = None
    slice: str | None = None
    faults: tuple[FailedRule, ...] = ()
    # How many more rules missed than `faults` lists.
    more_faults: int = 0
    # For `upstream`: the assets from the gated one to `asset`, and the code that a gate on `asset` would give.
    path: tuple[str, ...] = ()
    cause: str | None = None
    # For `upstream`: whether the fault has since been closed; the DAG id and run id that built from it.
    mended: bool = False
    built_by: tuple[str, str] | None = None


class Step(Record):
    """One step towards an open gate. With a `run_id` and a `task_id`, that task is cleared with its downstream."""

    action: str
    asset: str
    dag_id: str | None = None
    run_id: str | None = None
    task_id: str | None = None
    map_index: int | None = None
    # Further tasks of that run to clear at the same time.
    also: tuple[str, ...] = ()
    why: str
    # What to do, as a sentence.
    text: str

    @property
    def is_automatic(self) -> bool:
        """Whether Airflow can be told to do it."""
        return self.action != "wait" and bool(self.dag_id and self.task_id)


class WindowRun(Record):
    """A run in a gate's window, scored as the gate scored it."""

    asset: str
    dag_id: str | None = None
    run_id: str
    as_of: AwareDatetime
    position: int
    score: float
    blocked: bool
    rulesets: tuple[str, ...] = ()


class Evidence(Record):
    """What a decision rested on besides its policy and its time."""

    position: int = 0
    triggers: tuple[int, ...] = ()
    # The DAG id and run id of each run that triggered the consumer.
    runs: tuple[tuple[str | None, str], ...] = ()
    # The newest position of each asset's waivers, for the assets that had any.
    waivers: dict[str, int] = Field(default_factory=dict)
    # The newest position of each ancestor that was looked at as it is now, not only as it was read.
    heads: dict[str, int] = Field(default_factory=dict)
    # What only Airflow could tell.
    from_airflow: tuple[Reason, ...] = ()
    # The ledger's reasons that Airflow knew better, by their place among them: a check that is not running after all.
    overruled: tuple[int, ...] = ()


class Decision(Event):
    """Whether a gate is open and, if it is not, why. Printing it gives the message.

    Attributes:
        open: Whether the gate is open.
        asset: The asset's name.
        message: The decision in words.
        reasons: Each cause of a closed gate, with its `code`, `asset`, `message` and `run_id`, and the rules that
            missed as `faults`.
        more_reasons: How many more reasons there were than `reasons` lists.
        steps: What to do to open the gate, in order. Each step has an `action` and a `text`.
        window: The runs that were judged, each with its `run_id`, `as_of` and `score`.
        waived: One line for each waiver that changed what the gate saw.
        policy: The policy's arguments that differ from their defaults.
        decided_at: When it was decided.
        position: Its number among the asset's recorded decisions, or 0 if it was not recorded.
        dag_id: The DAG of the gate's task, if it was decided in Airflow.
        run_id: That task's run.
        task_id: That task.
        action: What that task did, such as "pass", "skip" or "wait".

    Examples:
        >>> decision = evaluate_gate("orders")
        >>> decision.open, decision.reasons[0].code
        (False, 'no_runs')
    """

    kind: Literal["decision"] = "decision"
    open: bool
    decided_at: AwareDatetime
    policy: dict[str, Any]
    reasons: list[Reason] = Field(default_factory=list)
    window: list[WindowRun] = Field(default_factory=list)
    # How many more reasons there were than `reasons` lists.
    more_reasons: int = 0
    # One line for each waiver that changed what the gate saw.
    waived: list[str] = Field(default_factory=list)
    message: str = ""
    evidence: Evidence = Field(default_factory=Evidence)
    dag_id: str | None = None
    run_id: str | None = None
    task_id: str | None = None
    map_index: int | None = None
    # What the gate's task did about it: pass, quiet_skip, or its `on_block`.
    action: str | None = None
    # An event of the asset would by itself start another run of its DAG.
    event_starts_a_run: bool = False
    # What this run alone is for, such as its logical date or partition. If nothing, any later run does its work.
    covers: tuple[str, ...] = ()
    # The owner of the gate's task, and when it stops waiting.
    owner: str | None = None
    waits_until: AwareDatetime | None = None
    steps: tuple[Step, ...] = ()

    def __bool__(self) -> bool:
        # Otherwise `if evaluate_gate(...):` would always be true.
        return self.open

    def __str__(self) -> str:
        return self.message

    def to_dict(self) -> dict[str, Any]:
        """The decision as JSON values."""
        return self.model_dump(mode="json", exclude={"kind", "hash", "previous_hash", "store", "lost", "recorded_at"})


DECISIONS: Stream[Event] = Stream("decisions", Event, (Decision,))
