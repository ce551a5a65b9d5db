"""dq gate"""

from datetime import timedelta
from typing import TYPE_CHECKING, Annotated

import typer

from dq_ledger.base.text import counted
from dq_ledger.base.times import format_duration, format_time, parse_duration
from dq_ledger.cli import output
from dq_ledger.cli.options import JsonOption, LedgerOption, open_ledger, takes_policy
from dq_ledger.errors import PolicyError

if TYPE_CHECKING:
    from dq_ledger.gates.backtesting import GateBacktest
    from dq_ledger.gates.policy import QualityPolicy


@takes_policy
def gate(
    assets: Annotated[
        list[str],
        typer.Argument(metavar="ASSET...", help="One or more assets. The gate is open only if each meets the policy."),
    ],
    policy: "QualityPolicy | None",
    record: Annotated[bool, typer.Option("--record", help="Record the decision in the ledger.")] = False,
    backtest: Annotated[
        bool, typer.Option("--backtest", help="Show when this gate would have been closed in the past.")
    ] = False,
    since: Annotated[str, typer.Option(metavar="90d", help="How far back --backtest goes.")] = "90d",
    ledger: LedgerOption = None,
    json: JsonOption = False,
) -> None:
    """Ask whether a gate on an asset would be open now.

    The asset needs a scored run and no open fault. The options add further conditions. It exits with 0 if the gate
    is open, and with 1 if it is closed.

    --backtest lists when the gate would have been closed, for how long, and how many runs it would have held. It
    decides after each record, and whenever --max-age or --within could change the answer. It leaves out waivers, and
    what only Airflow knew at the time.
    """
    from dq_ledger.gates.deciding import evaluate_gate
    from dq_ledger.gates.policy import QualityPolicy

    policy = policy or QualityPolicy()
    if not backtest:
        decision = evaluate_gate(assets, policy, ledger=open_ledger(ledger), record=record)
        output.answer(decision, json)
        raise typer.Exit(output.PASSED if decision.open else output.BLOCKED)
    if record or len(assets) > 1:
        raise PolicyError("--backtest takes only one asset, and cannot be used with --record")
    from dq_ledger.gates.backtesting import backtest_gate

    with output.working("Replaying"):
        replayed = backtest_gate(open_ledger(ledger), assets[0], policy, parse_duration(since))
    output.say_json(replayed.to_dict()) if json else _show(replayed, since)


def _show(replayed: "GateBacktest", since: str) -> None:
    if replayed.since is None:
        output.say(f"Nothing of {replayed.asset} was recorded in the past {since}; see `dq status`, or widen --since.")
        return
    rows = [
        (
            format_time(closure.closed_at),
            format_time(closure.opened_at) if closure.opened_at else "not yet",
            format_duration(timedelta(seconds=closure.seconds)),
            len(closure.run_ids),
            f"{', '.join(closure.codes)}: {closure.why}",
        )
        for closure in replayed.closures
    ]
    if rows:
        output.say_table(("closed (UTC)", "opened", "for", "runs held", "why"), rows)
        output.say()
    output.say(
        f"Since {replayed.since:%Y-%m-%d}, the gate would have closed {counted(len(rows), 'time')}, for "
        f"{format_duration(timedelta(seconds=replayed.seconds_closed))} in all, and held {replayed.runs_held} of "
        f"{counted(replayed.runs, 'run')}."
    )
