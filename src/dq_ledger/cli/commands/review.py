"""dq review"""

import sys
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from dq_ledger.base.names import author, first_few
from dq_ledger.base.text import counted
from dq_ledger.cli import output
from dq_ledger.cli.options import ByOption, JsonOption, refuse_unless
from dq_ledger.errors import DQError

if TYPE_CHECKING:
    from dq_ledger.rules.ruleset import RuleSet

_LISTED = 10
_FINDINGS = {
    "open": "awaiting review",
    "no_owner": "blocking, with no owner (give --owner NAME)",
    "no_response": "blocking, with no response (say what to do with --response TEXT)",
}


def review(
    files: Annotated[list[Path], typer.Argument(metavar="RULES...", help="Rule files, or a project's dq.yaml.")],
    promote: Annotated[
        list[str] | None, typer.Option(metavar="RULE", help="Accept this rule, so that it is enforced. Repeatable.")
    ] = None,
    reject: Annotated[
        list[str] | None,
        typer.Option(metavar="RULE", help="Reject this rule. It stays in the file, and is skipped. Repeatable."),
    ] = None,
    adjust: Annotated[
        list[str] | None, typer.Option(metavar="RULE", help="Accept this rule with the changes that --set gives.")
    ] = None,
    changes: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="KEY=VALUE",
            help="With --adjust, a key to change, such as max=500. An empty value removes the key. Repeatable.",
        ),
    ] = None,
    accept_all: Annotated[
        bool,
        typer.Option(
            "--accept-all",
            help="Accept all new rules that no other option names. Proposed changes to existing rules stay open.",
        ),
    ] = False,
    by: ByOption = None,
    note: Annotated[str | None, typer.Option(metavar="TEXT", help="Why, for whoever reads it later.")] = None,
    owner: Annotated[
        str | None, typer.Option(metavar="NAME", help="Give this owner to each blocking rule that has none.")
    ] = None,
    response: Annotated[
        str | None,
        typer.Option(
            metavar="TEXT", help="Give this advice for the person on call to each blocking rule that has none."
        ),
    ] = None,
    check: Annotated[
        bool,
        typer.Option(
            "--check", help="Exit with 1 if a rule awaits review, or a blocking rule has no owner or no response."
        ),
    ] = False,
    json: JsonOption = False,
) -> None:
    """Accept, adjust or reject drafted rules.

    At a terminal it asks about each rule in turn. In a script, give the verdicts as options. In a project, name a
    rule as ASSET.RULE.

    Given a project, it reviews all its rule files. Rules that are written in the project file itself are only listed.
    """
    from dq_ledger.authoring import reviewing
    from dq_ledger.authoring.editing import edit
    from dq_ledger.cli.review_dialogue import walk
    from dq_ledger.project.file import Project, is_project
    from dq_ledger.rules.ruleset import RuleSet
    from dq_ledger.rules.yaml_file import read_yaml

    if bool(adjust) != bool(changes):
        raise DQError("--adjust and --set go together, like --adjust amount_between --set max=500")
    refuse_unless(len(files) == 1, "one rule file or project", promote=promote, reject=reject, adjust=adjust, json=json)
    name, keys, written = author(by), reviewing.settings(changes or ()), 0
    given: dict[reviewing.Verdict, list[str] | None] = {"promoted": promote, "rejected": reject, "adjusted": adjust}
    parts: list[_Part] = []
    for file in files:
        if file.is_dir() or is_project(read_yaml(file)):
            entries = [entry for entry in Project(file).entries() if entry.has_rules]
            parts += [_Part(entry.rule_file, entry.ruleset, entry.name) for entry in entries]
        else:
            parts.append(_Part(file, partial(RuleSet.from_file, file)))
    is_whole = any(part.asset for part in parts)
    # All verdicts are worked out first, so that a mistake in one file changes no other.
    named = _by_asset(given, parts) if is_whole else [given] * len(parts)
    edits = [
        reviewing.verdicts(part.load(), its, name, note, keys, accept_all=accept_all and bool(part.file))
        for part, its in zip(parts, named, strict=True)
    ]
    writing = any(edits) or owner or response or accept_all
    asking, answers, done = not writing and sys.stdin.isatty() and not (check or json), dict[str, str](), set()
    for part, its in zip(parts, edits, strict=True):
        if part.file is None or part.file in done:
            continue
        done.add(part.file)
        if writing and (its or accept_all or not any(edits)):
            before = edit(part.file, its)
            after = reviewing.fill_in(
                part.file, part.load(), {"owner": owner, "response": response}, () if accept_all else its
            )
            filled = sum(old != new for old, new in zip(before.rules, after.rules, strict=True))
            also = f", and an owner or a response for {counted(filled, 'rule')}," * bool(filled)
            written += len(its)
            if not is_whole:
                output.note(f"Wrote {counted(len(its), 'verdict')} by {name}{also} to {part.file}.")
        elif asking:
            asking = walk(part.file, part.load(), name, answers)
    if writing and is_whole:
        output.note(f"Wrote {counted(written, 'verdict')} by {name}.")
    found = [reviewing.findings(part.load()) for part in parts]
    if is_whole:
        found = [{key: _in_project(parts, (each[key] for each in found)) for key in _FINDINGS}]
    if json:
        decided = _in_project(parts, edits) if is_whole else list(edits[0])
        subject = {"project": files[0]} if is_whole else {"ruleset": parts[0].load().name}
        output.say_json({**subject, "decided": decided, **found[0]})
    else:
        for part, each in zip(parts, found, strict=False):
            _say_findings(each, f"{part.file}: " if found[1:] else "", _LISTED if is_whole else None)
    if any(part.file is None and reviewing.findings(part.load())["open"] for part in parts):
        output.note("Rules inside the project file are not edited. To enforce one, remove its `confidence` key.")
    raise typer.Exit(output.BLOCKED if check and any(any(each.values()) for each in found) else output.PASSED)


class _Part(NamedTuple):
    """A rule file, or the rules of one of a project's assets. Those in the project file itself have no `file`."""

    file: Path | None
    load: Callable[[], "RuleSet"]
    asset: str | None = None


def _by_asset(given: Mapping[Any, list[str] | None], parts: list[_Part]) -> list[dict[Any, list[str] | None]]:
    """The rules that the options name in each part. In a project, a rule is named like `orders.id_unique`."""
    named: dict[str, dict[Any, Any]] = {str(part.asset): {} for part in parts if part.file}
    for verdict, names in given.items():
        for name in names or ():
            asset = max((each for each in named if name.startswith(f"{each}.")), key=len, default=None)
            if asset is None:
                raise DQError(f"{name!r} is in no asset's rule file; in a project, name a rule like ASSET.RULE")
            named[asset].setdefault(verdict, []).append(name.removeprefix(f"{asset}."))
    return [named.get(str(part.asset), {}) for part in parts]


def _in_project(parts: list[_Part], rules: Iterable[Iterable[str]]) -> list[str]:
    return [f"{part.asset or part.file}.{rule}" for part, its in zip(parts, rules, strict=True) for rule in its]


def _say_findings(found: dict[str, list[str]], place: str, most: int | None) -> None:
    lines = [
        f"{counted(len(names), 'rule')} {_FINDINGS[key]}: {first_few(names, most or len(names))}"
        for key, names in found.items()
        if names
    ]
    for line in lines or ["No rule awaits review, and each blocking rule has an owner and a response."]:
        output.say(place + line)
