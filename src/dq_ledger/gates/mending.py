"""The plan for an asset: the steps that close its faults, rebuild what they tainted, and run each held consumer."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from typing import TYPE_CHECKING, Any, Protocol

from dq_ledger.base import times
from dq_ledger.base.names import asset_name
from dq_ledger.base.text import counted, printable
from dq_ledger.base.times import format_time
from dq_ledger.errors import DQError
from dq_ledger.gates.deciding import assess
from dq_ledger.gates.message import numbered
from dq_ledger.gates.policy import QualityPolicy, any_failure
from dq_ledger.gates.steps import ENDED, Planner
from dq_ledger.gates.upstream import Upstream, judge_upstream
from dq_ledger.ledger.decisions import Step
from dq_ledger.ledger.holds import Hold
from dq_ledger.ledger.ledger import Ledger
from dq_ledger.ledger.reader import Reader
from dq_ledger.ledger.runs import RUNS, Execution, RunKey

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


class AirflowState(Protocol):
    """What a plan asks of Airflow."""

    def states(self, run: RunKey, task_id: str) -> Mapping[int, str | None]:
        """The state of each instance of a task, by map index; nothing if the run or the task is gone."""

    def has_task(self, dag_id: str, task_id: str | None) -> bool:
        """Whether the DAG is still there, with that task."""

    def unfinished_runs(self, dag_id: str) -> Sequence[str]:
        """The ids of the runs that are queued or running."""

    def is_about_to_start(self, dag_id: str) -> bool:
        """Whether asset events have met the DAG's schedule, and the scheduler is yet to make the run."""


@dataclass(frozen=True)
class MendPlan:
    """The steps in their order, and the consumers that they set going."""

    asset: str
    steps: list[Step]
    held: list[Hold]
    # All that is left is rules that failed without blocking, and without holding anyone.
    optional: bool = False

    def to_dict(self) -> dict[str, Any]:
        told = ("asset", "dag_id", "run_id", "task_id", "map_index", "owner", "state", "since")
        return {
            "asset": self.asset,
            "steps": [step.model_dump(mode="json") for step in self.steps],
            "held": [{name: asdict(hold)[name] for name in told} for hold in self.held],
        }

    def __str__(self) -> str:
        if not self.steps:
            return printable(f"Nothing to mend: {self.asset} has no open fault, and no consumer is held by it.")
        lines = [f"To mend {self.asset}:", *(f"  {line}" for line in numbered(self.steps))]
        if self.held:
            lines += ["", f"Held ({counted(len(self.held), 'run')}):"]
            for hold in self.held:
                owner = f" (owner: {hold.owner})" if hold.owner else ""
                lines.append(f"  {hold}{owner}: {hold.state.replace('_', ' ')}, {format_time(hold.since)} UTC")
        return "\n".join(printable(line).replace("\n", " ") for line in lines)


def make_plan(
    ledger: Ledger,
    asset: object,
    *,
    views: "DuckDBPyConnection | None" = None,
    holds: Sequence[Hold] | None = None,
    airflow: AirflowState | None = None,
    optional: bool = True,
) -> MendPlan:
    """The plan for an asset as things stand now.

    Args:
        ledger: The ledger.
        asset: The asset, or its name.
        views: A connection to the ledger's views, if one is open.
        holds: Who is held, on any asset, if that is known already.
        airflow: Tells which runs are gone, over or under way. Without it, the ledger alone decides.
        optional: If nothing else is to be done, plan for the rules that failed without blocking.
    """
    # A task plans without the views, and need not load DuckDB for it.
    from dq_ledger.query.connection import connect
    from dq_ledger.query.gates import held

    if views is None:
        with connect(ledger) as opened:
            return make_plan(ledger, asset, views=opened, holds=holds, airflow=airflow, optional=optional)
    name = asset_name(asset)
    below = "SELECT asset FROM taints WHERE list_contains(path, $asset) GROUP BY asset ORDER BY max(len(path)), asset"
    assets = dict.fromkeys([name, *(each for (each,) in views.execute(below, {"asset": name}).fetchall())])
    holds = [each for each in (held(views) if holds is None else holds) if each.asset in assets or name in each.causes]
    if not holds and not ledger.chain(RUNS, name).last_position():
        similar = next((f" (did you mean {each!r}?)" for each in ledger.similar_assets(name)), "")
        raise DQError(f"the ledger has no runs of {name!r}{similar}; `dq status` lists the assets that it knows")
    return plan_of(ledger, list(assets), holds, airflow=airflow, optional=optional)


def plan_of(
    ledger: Ledger,
    assets: Sequence[str],
    holds: Sequence[Hold],
    *,
    airflow: AirflowState | None = None,
    optional: bool = False,
) -> MendPlan:
    """The plan for the first of the assets, given the others that it taints and the runs that they hold."""
    name, reader, now = assets[0], Reader(ledger), times.now()
    holds = [known for hold in holds if (known := _as_airflow_has_it(hold, airflow))] if airflow else holds
    planner = Planner(reader, now, airflow.states if airflow else None)
    # The gates' own policies come first, since they ask the most of the ancestors.
    gates = {(hold.asset, repr(hold.policy), hold.covers and hold.triggers): hold for hold in holds}
    for hold in gates.values():
        with planner.despite_damage(hold.asset):
            _open_gate(planner, reader, hold, now)
    for each in assets:
        with planner.despite_damage(each):
            _close_faults(planner, reader, each, QualityPolicy(), now)
    planner.release(holds)
    if optional and not planner.steps:
        _close_faults(planner, reader, name, any_failure(), now)
        return MendPlan(name, planner.steps, [], optional=True)
    waits = list(_under_way(airflow, reader, planner, holds)) if airflow else []
    return MendPlan(name, [*waits, *planner.steps], list(holds))


def _open_gate(planner: Planner, reader: Reader, hold: Hold, now: datetime) -> None:
    assessment = assess(reader, hold.asset, QualityPolicy(**hold.policy), now=now, runs=hold.triggers)
    # What only Airflow could tell the gate still stands if no check has been recorded since.
    told = hold.evidence.from_airflow if hold.evidence.position == assessment.evidence.position else ()
    waived = {waiver.run for waiver in reader.waivers(hold.asset, now)} if told else set()
    standing = (each for each in told if each.kind in (None, "died") and (each.dag_id, each.run_id) not in waived)
    planner.open_gate(assessment.facts, assessment.upstream, [*assessment.reasons, *standing])


def _close_faults(planner: Planner, reader: Reader, asset: str, policy: QualityPolicy, now: datetime) -> None:
    """Faults and taint alone count here: an asset or an input that nobody checks is no fault."""
    assessment = assess(reader, asset, policy, now=now)
    facts = replace(assessment.facts, policy=policy.model_copy(update={"upstream": True}))
    upstream = judge_upstream(reader, facts, now) if facts.carry.inputs else Upstream()
    for ancestor, reasons in upstream.own_reasons.items():
        upstream.own_reasons[ancestor] = [reason for reason in reasons if reason.code != "no_runs"]
    planner.open_gate(facts, upstream, [reason for reason in assessment.reasons if reason.code != "no_runs"])


def _as_airflow_has_it(hold: Hold, airflow: AirflowState) -> Hold | None:
    """None if the consumer is gone, or someone has let it through."""
    if not airflow.has_task(hold.dag_id, hold.task_id):
        return None
    if hold.run_id is None or hold.task_id is None:
        return hold
    states = airflow.states(RunKey(hold.dag_id, hold.run_id), hold.task_id)
    state = states.get(-1 if hold.map_index is None else hold.map_index, "removed")
    if state in ("success", "removed"):
        return None
    if state not in ENDED:
        return replace(hold, state="waiting")
    return replace(hold, state="timed_out") if hold.state == "waiting" else hold


def _under_way(airflow: AirflowState, reader: Reader, planner: Planner, holds: Sequence[Hold]) -> Iterator[Step]:
    """The runs that may yet do a step's work. To act before they end could start a consumer twice."""
    parked = {RunKey(hold.dag_id, hold.run_id or "") for hold in holds if hold.state == "waiting"}
    steps, told = planner.steps, set(parked)

    def wait(asset: str, run: RunKey, task_id: str | None = None) -> Iterator[Step]:
        if run not in told and not (task_id and all(each in ENDED for each in airflow.states(run, task_id).values())):
            told.add(run)
            text = f"Wait for run {run.run_id} of {run.dag_id}, which is under way."
            yield Step(action="wait", asset=asset, **run._asdict(), text=text, why="it may do some of the steps")

    heads = (reader.history(asset).event(reader.history(asset).head) for asset in planner.assets if steps)
    producers = [(each.asset, each.key) for each in heads if isinstance(each, Execution)]
    producers += [(s.asset, RunKey(s.dag_id, s.run_id or "")) for s in steps if s.action in ("check", "load")]
    for asset, run in producers:
        if run.dag_id and run.run_id in airflow.unfinished_runs(run.dag_id):
            yield from wait(asset, run)
    builders = [(s.asset, s.dag_id, None) for s in steps if s.action == "rebuild" and s.dag_id]
    builders += [(s.asset, s.dag_id, None) for s in steps if s.action == "wait" and s.dag_id and not s.task_id]
    for asset, dag_id, gate in dict.fromkeys([*builders, *((h.asset, h.dag_id, h.task_id) for h in holds)]):
        if airflow.is_about_to_start(dag_id):
            text = f"Wait for the run of {dag_id} that is about to start."
            yield Step(action="wait", asset=asset, dag_id=dag_id, text=text, why="it may do some of the steps")
        for run_id in airflow.unfinished_runs(dag_id):
            yield from wait(asset, RunKey(dag_id, run_id), gate)
