"""dq impact"""

from typing import TYPE_CHECKING, Annotated

import typer

from dq_ledger.base.times import format_time, parse_duration
from dq_ledger.cli import output
from dq_ledger.cli.options import AssetArgument, JsonOption, LedgerOption, open_ledger, takes_policy

if TYPE_CHECKING:
    from dq_ledger.gates.policy import QualityPolicy


@takes_policy
def impact(
    asset: AssetArgument,
    policy: "QualityPolicy | None",
    run: Annotated[str | None, typer.Option(metavar="RUN_ID", help="Show only what came of this run.")] = None,
    since: Annotated[str, typer.Option(metavar="30d", help="How far back to look for bad runs.")] = "30d",
    ledger: LedgerOption = None,
    json: JsonOption = False,
) -> None:
    """List what was built from an asset's bad runs, and the consumers that were held.

    The policy's options say which runs are bad. Without them, a run is bad if any of its rules failed.

    It starts from the open faults and the recent bad runs, including those that are waived.
    """
    from dq_ledger.gates.impact import find_impact

    with output.working("Following the lineage"):
        found = find_impact(open_ledger(ledger), asset, period=parse_duration(since), run_id=run, policy=policy)
    if json:
        output.say_json(found.to_dict())
        return
    if not found.bad_runs:
        output.say(f"{found.asset} has no bad run{f' {run}' if run else ''} in the past {since}.")
        return
    output.say(f"Bad runs of {found.asset}: {', '.join(found.bad_runs)}\n")
    if found.built:
        built = [(each.asset, each.run_id, each.through, ", ".join(each.bad_runs)) for each in found.built]
        output.say_table(("built from them", "run", "through", "bad runs"), built)
        output.say(f"\nStill to rebuild: {', '.join(found.tainted) or 'nothing'}\n")
    else:
        views = f" These views read them: {', '.join(found.tainted)}" if found.tainted else ""
        output.say(f"Nothing is recorded as built from them.{views}")
    if found.held:
        held = [
            (each.dag_id, each.run_id, format_time(each.decided_at), each.asset, each.decision) for each in found.held
        ]
        output.say_table(("held DAG", "run", "at (UTC)", "gate on", "decision"), held)
    else:
        output.say("They held no consumer.")
