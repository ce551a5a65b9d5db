"""dq run"""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dq_ledger.base.names import first_few
from dq_ledger.base.text import counted
from dq_ledger.cli import output
from dq_ledger.cli.options import AsOfOption, JsonOption, LedgerOption, RunIdOption, open_ledger
from dq_ledger.cli.pull_requests import JunitOption, MarkdownOption, write_reports
from dq_ledger.errors import DQError

if TYPE_CHECKING:
    from dq_ledger.ledger.ledger import Ledger
    from dq_ledger.producers.report import Report
    from dq_ledger.project.file import Entry


def run(
    assets: Annotated[
        list[str] | None,
        typer.Argument(metavar="[ASSET]...", help="The assets to check. By default it is all that have rules."),
    ] = None,
    project: Annotated[Path, typer.Option(metavar="FILE", help="The project file.")] = Path("dq.yaml"),
    source: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Check this database instead of the project's: a SQLAlchemy URL, or conn:ID."),
    ] = None,
    as_of: AsOfOption = None,
    run_id: RunIdOption = None,
    junit: JunitOption = None,
    markdown: MarkdownOption = None,
    ledger: LedgerOption = None,
    json: JsonOption = False,
) -> None:
    """Check a project's assets, and record the results.

    Inputs are checked before the assets that are built from them. It exits with 1 if an asset is blocked. Otherwise
    it exits with 2 if an asset could not be checked, or has no rule in force.

    --json prints an array of reports.
    """
    from dq_ledger.project.file import Project
    from dq_ledger.project.running import run_project

    read = Project(project)
    entries = read.entries(assets or ())
    if not any(entry.has_rules for entry in entries):
        raise DQError(f"none of these assets has rules; add them in {project}")
    found = open_ledger(ledger)
    with output.working("Checking") as progress:
        reports = list(run_project(entries, found, source=source, as_of=as_of, run_id=run_id, progress=progress))
    write_reports(reports, junit, markdown)
    if json:
        output.say_json([report.to_dict() for report in reports])
    else:
        _say(reports, found, ledger)
    for report in (report for report in reports if report.unreachable):
        output.note(f"dq: {report.asset} was not checked: {report.unreachable}")
    idle = [str(report.asset) for report in reports if _has_no_rule_in_force(report)]
    if idle:
        output.note(f"dq: no rule is in force for {first_few(idle)}, so nothing was checked there.")
    _note_unknown_inputs(entries, read.names, found)
    if waiting := sum(report.awaiting_review for report in reports):
        output.note(f"{counted(waiting, 'rule')} awaiting review. Run: dq review {shlex.quote(str(project))}")
    if any(report.blocked and not report.unreachable for report in reports):
        raise typer.Exit(output.BLOCKED)
    raise typer.Exit(output.COULD_NOT_RUN if idle or any(report.unreachable for report in reports) else output.PASSED)


def _has_no_rule_in_force(report: "Report") -> bool:
    """Whether each of its rules awaits review, or was rejected."""
    return not report.unreachable and all(result.definition.skipped for result in report.results)


def _say(reports: list["Report"], ledger: "Ledger", ledger_option: str | None) -> None:
    """The results of the assets that are blocked, a line for each asset, and what became of earlier faults."""
    from dq_ledger.base.text import score_text
    from dq_ledger.base.times import now
    from dq_ledger.ledger.reader import Reader

    def verdict(report: "Report") -> str:
        if report.unreachable or report.blocked:
            return "not checked" if report.unreachable else "BLOCKED"
        if _has_no_rule_in_force(report):
            return "no rule in force"
        if report.still_blocked:
            return "STILL BLOCKED"
        if Reader(ledger).overdue(str(report.asset), now()):
            return "OVERDUE"
        return "no result" if report.score is None else "not blocked" if report.failed or report.warned else "passed"

    for report in (report for report in reports if report.blocked and not report.unreachable):
        output.say(f"{report}\n")
    rows = [
        (
            report.asset,
            verdict(report),
            score_text(report.score),
            report.rows,
            first_few([] if report.unreachable else report.failed_rules + report.warned_rules),
        )
        for report in reports
    ]
    output.say_table(("asset", "verdict", "score", "rows", "missed"), rows)
    for report in (report for report in reports if not report.blocked):
        for line in report.about_rechecks():
            output.say(f"{report.asset}: {line}")
        if report.still_blocked:
            output.say(
                f"{report.asset}: An earlier run blocked {first_few(report.still_blocked)}, and that is not repaired. "
                f"Run: {output.command(ledger_option, 'why', str(report.asset))}"
            )


def _note_unknown_inputs(entries: list["Entry"], known: list[str], ledger: "Ledger") -> None:
    """An input may lie outside the project, so only one that looks misspelt and was never recorded is named."""
    from dq_ledger.base.names import suggestion
    from dq_ledger.ledger.reader import Reader

    for entry in entries:
        for name in (name for name in entry.upstream if name not in known):
            meant = suggestion(name, (each for each in known if each != entry.name))
            if meant and not Reader(ledger).history(name).head:
                output.note(f"The upstream {name!r} of {entry.name} is not in the project or the ledger{meant}")
