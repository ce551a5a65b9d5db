"""dq history"""

from typing import Annotated, Any

import typer

from dq_ledger.base.names import asset_name, first_few, suggestion
from dq_ledger.base.text import counted, score_text
from dq_ledger.base.times import format_time
from dq_ledger.cli import output
from dq_ledger.cli.options import AssetArgument, JsonOption, LedgerOption, open_ledger
from dq_ledger.errors import DQError, LedgerDamageError

_RULES_SHOWN = 4


def history(
    asset: AssetArgument,
    rule: Annotated[
        str | None, typer.Option(metavar="NAME", help="Show this rule's results instead of the runs.")
    ] = None,
    last: Annotated[
        int, typer.Option(min=1, max=10**9, metavar="N", help="How many of the newest runs or results to show.")
    ] = 30,
    ledger: LedgerOption = None,
    json: JsonOption = False,
) -> None:
    """Show an asset's runs, or one rule's results, oldest first."""
    from dq_ledger.cli.viewing import open_views
    from dq_ledger.query import timelines

    name, source = asset_name(asset), open_ledger(ledger)
    connection = open_views(source)
    if (name,) in connection.execute("SELECT asset FROM ledger_damage WHERE stream = 'runs'").fetchall():
        raise LedgerDamageError(
            f"the history of {name!r} is damaged; run `dq verify`. `dq sql` shows the runs that can still be read"
        )
    rows = timelines.runs(connection, name, last)
    if not rows:
        known = [other for (other,) in connection.execute("SELECT DISTINCT asset FROM runs").fetchall()]
        raise DQError(
            f"the ledger at {source.location} has no runs of {name!r}{suggestion(name, known)}; "
            "`dq status` lists its assets"
        )
    if rule is not None:
        rows = timelines.results(connection, name, rule, last)
    if json:
        output.say_json(rows)
    elif rule is None:
        _say_runs(name, rows)
    else:
        _say_results(name, rows)


def _say_runs(asset: str, runs: list[dict[str, Any]]) -> None:
    from dq_ledger.cli.viewing import sparkline

    output.say(f"{asset}, last {counted(len(runs), 'run')}  {sparkline([run['score'] for run in runs], top=1)}\n")
    lines = []
    for run in runs:
        missed = [*run["failed_rules"], *(f"{rule} (warn)" for rule in run["warned_rules"])]
        scores = map(score_text, (run["score"], run["mean_last_3"]))
        blocked = "blocked" if run["blocked"] else None
        lines.append([format_time(run["as_of"]), run["run_id"], *scores, blocked, first_few(missed, _RULES_SHOWN)])
    output.say_table(["as of (UTC)", "run", "score", "mean of 3", "", "missed"], lines)


def _say_results(asset: str, results: list[dict[str, Any]]) -> None:
    from dq_ledger.cli.viewing import sparkline

    rules: dict[tuple[str, str], list[dict[str, Any]]] = {}
    for result in results:
        rules.setdefault((result["ruleset"], result["rule_uid"]), []).append(result)
    for number, ((ruleset, uid), rows) in enumerate(rules.items()):
        trend = sparkline([row["observed"] for row in rows])
        output.say("\n" * bool(number) + f"{asset}: {uid} in {ruleset}, last {counted(len(rows), 'result')}  {trend}\n")
        output.say_table(
            ["as of (UTC)", "run", "status", "observed", "expected", "message"],
            (
                [
                    *(format_time(row["as_of"]), row["run_id"], row["status"] + ("" if row["enforce"] else " (trial)")),
                    *(row["observed_text"], row["expected"], row["message"]),
                ]
                for row in rows
            ),
        )
