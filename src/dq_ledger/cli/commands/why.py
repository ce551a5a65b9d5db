"""dq why"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from dq_ledger.cli import output
from dq_ledger.cli.options import (
    AssetArgument,
    JsonOption,
    LedgerOption,
    ReaderOption,
    open_ledger,
    open_source,
    reader_options,
    refuse_unless,
    takes_policy,
)
from dq_ledger.errors import DQError, PolicyError

if TYPE_CHECKING:
    from dq_ledger.engine.diagnosis.findings import Diagnosis
    from dq_ledger.gates.explaining import Node
    from dq_ledger.gates.policy import QualityPolicy
    from dq_ledger.ledger.ledger import Ledger
    from dq_ledger.ledger.runs import TaskRun

_MOST_CHECKS = 10


@takes_policy
def why(
    asset: AssetArgument,
    policy: "QualityPolicy | None",
    decision: Annotated[
        str | None,
        typer.Option(metavar="N|last", help="Explain the recorded decision with this number, or the last one."),
    ] = None,
    diagnose: Annotated[
        bool,
        typer.Option(
            "--diagnose",
            help="Also query the source for sample rows, and for which groups of rows the failures are in.",
        ),
    ] = False,
    source: Annotated[
        str | None,
        typer.Option(
            metavar="URL", help="With --diagnose, the source to query, if the recorded one cannot be reached from here."
        ),
    ] = None,
    reader: ReaderOption = None,
    ledger: LedgerOption = None,
    json: JsonOption = False,
) -> None:
    """Explain why a gate is closed, down to the root causes, and say what to do.

    Without a policy's options, it follows the lineage and takes any failed rule as bad.

    It prints SQL for the failing rows of the first three rules; --json has `failing_sql` for each. --decision uses the
    records, waivers and time of that decision, and takes what only Airflow knew as it was recorded.
    """
    from dq_ledger.gates.explaining import explain, replay, with_plan

    refuse_unless(diagnose, "--diagnose", source=source, reader=reader)
    if decision is None:
        explanation = explain(open_ledger(ledger), asset, policy)
    elif policy is not None:
        raise PolicyError("a recorded decision is replayed under its own policy; leave out the policy or --decision")
    elif decision == "last" or decision.isdecimal():
        explanation = replay(open_ledger(ledger), asset, None if decision == "last" else int(decision))
    else:
        raise PolicyError(f"--decision is {decision!r}; give the number from a gate's message, or 'last'")
    if policy is None:
        explanation = with_plan(open_ledger(ledger), explanation)
    if not diagnose:
        output.answer(explanation, json)
    else:
        with output.working("Diagnosing"):
            found = list(_diagnoses(open_ledger(ledger), explanation.tree, source, reader))
        if json:
            results = [
                {"asset": run.asset, "run_id": run.run_id, "partition": run.partition, "rule": rule} | it.to_dict()
                for run, rule, it in found
            ]
            output.say_json(explanation.to_dict() | {"results": results})
        else:
            said = [f"{_named(run)}, {rule}: {it}" for run, rule, it in found]
            output.say(
                "\n\n".join([str(explanation), *(said or ["No rule has failed, so there is nothing to diagnose."])])
            )
    raise typer.Exit(output.PASSED if explanation.decision.open else output.BLOCKED)


def _named(run: "TaskRun") -> str:
    return f"{run.asset}, run {run.run_id}" + (f", partition {run.partition}" if run.partition else "")


def _failed(node: "Node") -> Iterator[tuple[str, int, str]]:
    """The asset, position and name of each rule that missed: the asset's own and newest first."""
    missed = [(node.asset, each.position, each.rule) for cause in node.causes for each in cause.faults]
    yield from sorted(missed, key=lambda each: -each[1])
    for each in node.inputs:
        yield from _failed(each)


def _diagnoses(
    ledger: "Ledger", tree: "Node", source: str | None, reader: list[str] | None
) -> Iterator[tuple["TaskRun", str, "Diagnosis"]]:
    """`source` stands for the first check's source, in each check that has the same."""
    from dq_ledger.engine.diagnosis.findings import Diagnosis
    from dq_ledger.ledger.history import History
    from dq_ledger.ledger.runs import TaskRun
    from dq_ledger.producers.diagnoses import diagnose_recorded

    checks: dict[tuple[str, int], list[str]] = {}
    for asset, position, rule in _failed(tree):
        checks.setdefault((asset, position), []).append(rule)
    if len(checks) > _MOST_CHECKS:
        output.note(f"Only {_MOST_CHECKS} of the {len(checks):,} failed checks are diagnosed.")
    events = [(History(ledger, asset).event(at), rules) for (asset, at), rules in list(checks.items())[:_MOST_CHECKS]]
    runs = [(event, rules) for event, rules in events if isinstance(event, TaskRun)]
    for run, rules in runs:
        try:
            data = open_source(source if source and run.source == runs[0][0].source else _recorded(run), run.table)
            found = diagnose_recorded(run, rules, data, reader=None if run.table else reader_options(reader))
        except DQError as error:
            found = dict.fromkeys(
                rules, Diagnosis(f"It could not be diagnosed: {error}; give the source with --source")
            )
        yield from ((run, rule, each) for rule, each in found.items())


def _recorded(run: "TaskRun") -> str:
    """The source as a command takes it."""
    if run.source is None:
        raise DQError("the check recorded no file or database, as for a frame")
    if run.table:
        return run.source if ":" in run.source else f"conn:{run.source}"
    return run.source if "://" in run.source else run.location or run.source
