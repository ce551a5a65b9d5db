"""dq waive"""

from typing import Annotated

import typer

from dq_ledger.base.names import first_few
from dq_ledger.base.text import counted
from dq_ledger.cli import output
from dq_ledger.cli.options import ByOption, JsonOption, LedgerOption, open_ledger
from dq_ledger.errors import DQError


def waive(
    asset: Annotated[
        str | None, typer.Argument(metavar="ASSET", help="The asset's name. With --list it may be left out.")
    ] = None,
    rule: Annotated[
        str | None, typer.Option(metavar="NAME", help="Overlook this rule's failures in every run. It needs --for.")
    ] = None,
    run: Annotated[str | None, typer.Option(metavar="RUN_ID", help="Accept the faults that this run has now.")] = None,
    dag: Annotated[
        str | None,
        typer.Option(metavar="DAG_ID", help="With --run, the run's DAG, if several DAGs have a run of that id."),
    ] = None,
    before: Annotated[
        str | None, typer.Option(metavar="DATE", help="Accept all present faults whose data is from before this date.")
    ] = None,
    duration: Annotated[
        str | None,
        typer.Option(
            "--for",
            metavar="3d",
            help="How long the waiver lasts. --rule needs it; other waivers last for good without it.",
        ),
    ] = None,
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="Why, for whoever reads it later.")] = None,
    by: ByOption = None,
    listing: Annotated[bool, typer.Option("--list", help="List the waivers in force.")] = False,
    revoke: Annotated[str | None, typer.Option(metavar="ID", help="End the waiver with this id now.")] = None,
    ledger: LedgerOption = None,
    json: JsonOption = False,
) -> None:
    """Let gates overlook one rule, one run, or all faults before a date."""
    from dq_ledger.gates import waiving

    if sum(map(bool, (listing, revoke, rule or run or before or duration))) != 1:
        raise DQError(
            "say what to do: waive with --run, --before or --rule and a --reason, or use --list or --revoke ID"
        )
    found = open_ledger(ledger)
    if listing:
        waivers = waiving.list_waivers(asset, ledger=found)
        if json:
            output.say_json([waiver.model_dump(mode="json") for waiver in waivers])
        elif waivers:
            output.say_table(("id", "asset", "waiver"), [(each.id, each.asset, each) for each in waivers])
        else:
            output.say("No waiver is in force.")
    elif asset is None:
        raise DQError("name the asset: dq waive ASSET ...")
    elif revoke:
        waiving.revoke_waiver(asset, revoke, by=by, reason=reason, ledger=found)
        output.say_json({"asset": asset, "revoked": revoke}) if json else output.say(f"Revoked waiver {revoke}.")
    elif reason is None:
        raise DQError("a waiver needs --reason, for whoever reads it later")
    else:
        waiver = waiving.waive(
            asset,
            rule=rule,
            run_id=run,
            dag_id=dag,
            before=before,
            duration=duration,
            reason=reason,
            by=by,
            ledger=found,
        )
        if json:
            output.say_json(waiver.model_dump(mode="json"))
        else:
            output.say(f"Waiver {waiver.id} on {waiver.asset}: {waiver}")
            covered, left = waiving.effect_of(waiver, found)
            runs = first_few(list(dict.fromkeys(fault.run_id for fault in left)))
            output.say(
                f"It covers {counted(covered, 'open fault')}." + f" Still at fault or tainted: run {runs}." * bool(left)
            )
            output.say(f"A waiver restarts no held run. Next, run: {output.command(ledger, 'mend', waiver.asset)}")
