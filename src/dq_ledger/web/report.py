"""A period's report as one file that needs no other: HTML, or Markdown."""

import re
from importlib.resources import files

from markupsafe import Markup

from dq_ledger.base.text import counted, printable
from dq_ledger.base.times import format_duration, format_time
from dq_ledger.query.period import PeriodReport, median_duration
from dq_ledger.web.rendering import templates

_RULES = 20
# A heading, what the figures mean, the columns' names, and the rows.
Section = tuple[str, str, list[str], list[list[str]]]


def as_html(period: PeriodReport) -> str:
    style = Markup((files(__package__) / "static/style.css").read_text(encoding="utf-8"))
    return templates.get_template("report.html").render(
        style=style, summary=_summary(period), sections=_sections(period)
    )


def as_markdown(period: PeriodReport) -> str:
    def line(cells: list[str]) -> str:
        plain = (" ".join(printable(cell).split()) for cell in cells)
        return (
            "| "
            + " | ".join(re.sub(r"[\\`*\[\]<>|&~$@]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", each) for each in plain)
            + " |"
        )

    lines = ["# Data quality report", "", _summary(period)]
    for heading, meaning, columns, rows in _sections(period):
        table = [line(columns), "|---" * len(columns) + "|", *map(line, rows)] if rows else ["None."]
        lines += ["", f"## {heading}", "", meaning, "", *table]
    return "\n".join(lines) + "\n"


def _summary(period: PeriodReport) -> str:
    assets = period.assets
    mended = [taken for each in assets for taken in each.times_to_mend]
    clean = sum(each.free_share == 1 and not each.outages for each in assets)
    waived, still_open = (sum(each.count(ending) for each in assets) for ending in ("waived", "open"))
    text = (
        f"{format_time(period.since)} to {format_time(period.until)} UTC. "
        f"{clean:,} of {counted(len(assets), 'asset')} had no fault. "
        f"Faults: {len(mended):,} mended, {waived:,} waived, {still_open:,} still open."
    )
    return text + (f" The median time to mend was {format_duration(median_duration(mended))}." if mended else "")


def _sections(period: PeriodReport) -> list[Section]:
    assets = []
    for each in period.assets:
        if each.free_share is None:
            assets.append([each.asset, "unknown: run dq verify", *[""] * 5])
            continue
        taken = each.times_to_mend
        # Rounded down, so that an asset with a fault never shows 100%.
        share = f"{int(each.free_share * 1000) / 10:.1f}%"
        counts = [f"{each.count(ending):,}" for ending in ("open", "mended", "waived")]
        times = [format_duration(median_duration(taken)), format_duration(max(taken))] if taken else ["", ""]
        assets.append([each.asset, share, *counts, *times])
    rules = [
        [
            *(rule[key] or "" for key in ("asset", "ruleset", "rule", "owner")),
            *(f"{rule[key]:,}" for key in ("failed", "warned", "results")),
        ]
        for rule in period.rules[:_RULES]
    ]
    cut = f" These are the first {_RULES} of {len(period.rules):,}." if period.rules[_RULES:] else ""
    return [
        (
            "Time free of faults, and time to mend",
            "A fault counts if it closes the asset's own gates, from when it opened until it was mended or waived.",
            ["Asset", "Time free of faults", "Open", "Mended", "Waived", "Median time to mend", "Longest"],
            assets,
        ),
        (
            "Noisiest rules",
            f"The rules that failed or warned most often, in any attempt.{cut}",
            ["Asset", "Ruleset", "Rule", "Owner", "Failed", "Warned", "Results"],
            rules,
        ),
    ]
