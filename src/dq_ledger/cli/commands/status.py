"""dq status"""

from collections import Counter
from typing import Any

from dq_ledger.base.names import first_few
from dq_ledger.base.scoring import WORST_FIRST
from dq_ledger.base.text import counted, score_text
from dq_ledger.base.times import format_duration, now
from dq_ledger.cli import output
from dq_ledger.cli.options import JsonOption, LedgerOption, open_ledger


def status(ledger: LedgerOption = None, json: JsonOption = False) -> None:
    """Show each asset's status, scores and held consumers, worst first."""
    from dq_ledger.cli.viewing import open_views
    from dq_ledger.query.database import literals, records
    from dq_ledger.query.gates import held

    source = open_ledger(ledger)
    views = open_views(source)
    order = f"list_position({literals(WORST_FIRST)}, status), score, asset"
    assets = records(views.execute(f"FROM asset_status ORDER BY {order}"))
    columns = [name for name, *_ in views.description]
    holding: dict[str, set[str]] = {}
    for hold in held(views):
        holding.setdefault(hold.asset, set()).add(hold.dag_id)
    # A gate may be closed on an asset that has no runs.
    nothing = dict.fromkeys(columns)
    unknown = sorted(holding.keys() - {asset["asset"] for asset in assets})
    assets[:0] = [
        nothing | {"asset": name, "status": "unchecked", "at_fault": [], "tainted_by": []} for name in unknown
    ]
    for asset in assets:
        asset["holds"] = sorted(holding.get(asset["asset"], ()))
    if json:
        output.say_json(assets)
    elif assets:
        headers = [
            "asset",
            "status",
            "score",
            "min of 3",
            "mean 7d",
            "trend",
            "data age",
            "checked",
            "newest run",
            "at fault",
            "holds",
        ]
        output.say_table(headers, map(_line, assets))
        tally = Counter(asset["status"] for asset in assets)
        output.say(f"\n{counted(len(assets), 'asset')}: " + ", ".join(f"{n:,} {word}" for word, n in tally.items()))
    else:
        output.say(
            f"The ledger at {source.location} has no runs. Record one with `dq check RULES SOURCE --asset NAME`."
        )


def _line(asset: dict[str, Any]) -> list[object]:
    from dq_ledger.cli.viewing import sparkline

    if asset["run_id"] is None:
        return [asset["asset"], asset["status"], *[None] * 8, first_few(asset["holds"])]
    return [
        asset["asset"],
        asset["status"],
        *(score_text(asset[column]) for column in ("score", "min_last_3", "mean_7d")),
        sparkline(asset["trend"] or [], top=1),
        format_duration(now() - asset["data_as_of"]),
        f"{format_duration(now() - asset['checked_at'])} ago",
        asset["run_id"],
        _at_fault(asset),
        first_few(asset["holds"]),
    ]


def _at_fault(asset: dict[str, Any]) -> str:
    """The ancestors or the rulesets that give the asset its status, each ruleset with its run if not the newest."""
    if asset["status"] == "tainted":
        return first_few(asset["tainted_by"])
    if asset["status"] == "overdue":
        return f"no new data; overdue for {format_duration(now() - asset['overdue_at'])}"
    faults = [fault for fault in asset["at_fault"] if fault["status"] == asset["status"]]
    return first_few(
        [(f["ruleset"] or "load") + f" (run {f['run_id']})" * (f["run_id"] != asset["run_id"]) for f in faults]
    )
