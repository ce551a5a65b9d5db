"""Reports for a pull request: JUnit XML for a CI server, and Markdown for a comment or a job's summary."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dq_ledger.base import scoring
from dq_ledger.base.text import counted, printable, score_text
from dq_ledger.errors import DQError

if TYPE_CHECKING:
    from dq_ledger.producers.report import Report

JunitOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Also write the results to this file as JUnit XML, for CI.")
]
MarkdownOption = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Also write the results to this file as Markdown, for a pull request."),
]

# GitHub refuses a comment of over 65,536 characters.
_ROOM, _CELL = 30_000, 200


def write_reports(reports: Sequence["Report"], junit_file: Path | None, markdown_file: Path | None) -> None:
    """Write each of the two files that is named."""
    for path, text_of in ((junit_file, junit), (markdown_file, markdown)):
        try:
            if path:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text_of(reports), "utf-8")
        except OSError as error:
            raise DQError(f"{path} cannot be written: {error.strerror}") from None


def junit(reports: Sequence["Report"]) -> str:
    """A suite for each report, and a case for each rule. A case fails only if its rule blocks, as the command does."""
    from xml.etree import ElementTree

    def add(parent: ElementTree.Element, tag: str, text: str | None = None, **keys: object) -> ElementTree.Element:
        element = ElementTree.SubElement(parent, tag, {key: _in_xml(value) for key, value in keys.items()})
        element.text = text and _in_xml(text)
        return element

    root = ElementTree.Element("testsuites", name="dq")
    for report in reports:
        suite = add(root, "testsuite", name=_name(report))
        for result in report.results:
            seconds = f"{(result.duration_ms or 0) / 1000:.3f}"
            case = add(suite, "testcase", classname=_name(report), name=result.rule, time=seconds)
            message = report.unreachable or result.message or result.status
            if report.unreachable or scoring.blocks(result, report.fail_on):
                tag = "error" if result.status == "error" or report.unreachable else "failure"
                add(case, tag, "\n\n".join(filter(None, (message, result.failing_sql))), message=message)
            elif result.status == "skipped":
                add(case, "skipped", message=message)
            elif result.status != "pass":
                add(case, "system-out", f"{result.status}, which does not block: {message}")
    for group in (root, *root):
        for key, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
            group.set(key, str(len(group.findall(f".//{tag}"))))
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _in_xml(value: object) -> str:
    """Text without the characters that XML cannot hold."""
    return re.sub("[\ufffe\uffff]", "\ufffd", printable(str(value)))


def markdown(reports: Sequence["Report"]) -> str:
    """The verdict, a line for each report, and one for each rule that missed. What blocks comes first."""
    reports = sorted(reports, key=lambda report: not (report.blocked or report.unreachable))
    blocked = sum(bool(report.blocked or report.unreachable) for report in reports)
    verdict = f"{blocked} of {counted(len(reports), 'check')} blocked" if blocked else "nothing is blocked"
    checks = [
        (_code(_name(r)), _verdict(r), score_text(r.score), "" if r.rows is None else f"{r.rows:,}", str(r.passed))
        for r in reports
    ]
    missed = [(_code(_name(r)), "", "**error**", "", _code(r.unreachable)) for r in reports if r.unreachable]
    for blocking in (True, False):
        missed += [
            (
                _code(_name(report)),
                _code(result.rule),
                f"**{result.status}**" if blocking else result.status + " (trial)" * (not result.enforce),
                _code(result.expected),
                _code(result.message),
            )
            for report in reports
            for result in report.results
            if not report.unreachable
            and result.status in ("fail", "warn", "error")
            and scoring.blocks(result, report.fail_on) == blocking
        ]
    parts = [f"### Data quality: {verdict}", _table(("check", "verdict", "score", "rows", "rules passed"), checks)]
    parts += [_table(("check", "rule", "status", "expected", "message"), missed)] if missed else []
    return "\n\n".join(parts) + "\n"


def _name(report: "Report") -> str:
    return report.asset or report.ruleset


def _verdict(report: "Report") -> str:
    if report.unreachable or report.blocked:
        return "**not checked**" if report.unreachable else "**blocked**"
    if report.still_blocked:
        return "**still blocked** by an earlier run"
    if report.score is None:
        return "nothing was evaluated"
    return "not blocked" if report.failed_rules or report.warned else "passed"


def _code(text: str | None) -> str:
    """A table's cell in which no markup, link or @mention takes effect."""
    line = " ".join(printable(text or "").split())
    line = line if len(line) <= _CELL else f"{line[:_CELL]}..."
    fence = "`" * (1 + max(map(len, re.findall("`+", line)), default=0))
    # Some readers take a backslash for the escape of the one that protects a bar.
    return line and f"{fence} {line} {fence}".replace("\\|", "\\ |").replace("|", "\\|")


def _table(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines, room = [f"| {' | '.join(headers)} |", "|---" * len(headers) + "|"], _ROOM
    for shown, row in enumerate(rows):
        line = f"| {' | '.join(row)} |"
        if (room := room - len(line) - 1) < 0:
            return "\n".join([*lines, "", f"And {len(rows) - shown:,} more."])
        lines.append(line)
    return "\n".join(lines)
