"""dq doctor"""

from dataclasses import asdict
from itertools import takewhile
from pathlib import Path
from typing import Annotated

import typer

from dq_ledger.base.text import counted
from dq_ledger.cli import output
from dq_ledger.cli.options import JsonOption, LedgerOption, open_ledger
from dq_ledger.errors import DQError


def doctor(
    dags: Annotated[Path | None, typer.Argument(metavar="DAGS_FOLDER", help="By default, Airflow's.")] = None,
    no_ledger: Annotated[bool, typer.Option("--no-ledger", help="Check the DAGs alone, as in CI.")] = False,
    project: Annotated[Path | None, typer.Option(metavar="FILE", help="By default, Airflow's [dq] project.")] = None,
    ledger: LedgerOption = None,
    json: JsonOption = False,
) -> None:
    """Check the set-up, the wiring of checks and gates, and a project's coverage. Exits with 1 on a fault.

    Each finding has a code. `ledger`: the ledger is not set, cannot be read or written, or lets objects be overwritten.
    `settings`: `[dq] attach` is misspelt, and so taken for enforce. `name_clash`: another provider claims the same
    decorators or settings. `missing_provider`: OpenLineage has a transport, but its provider is not installed.

    `import_error`, `bad_rules` and `bad_project`: a DAG file, a rule file or the project has a mistake. `unreviewed`:
    an asset has no accepted rule. `two_rulesets`: `asset_quality` gives one asset different rulesets.
    `no_logical_date`: a DAG that assets start uses `{{ ds }}` or the like, which such runs lack.

    `unchecked_asset`: nothing checks a gate's asset; with --no-ledger, only this folder's checks count. `unknown_rule`
    and `unknown_ruleset`: a gate's `must_pass` or `ruleset` names nothing. `bypass`: a task is neither before nor after
    its DAG's gate, or its trigger rule lets it run while the gate is closed.
    """
    from dq_ledger.airflow import settings
    from dq_ledger.airflow.doctor import (
        SetupProblem,
        coverage,
        examine_dags,
        examine_ledger,
        examine_project,
        examine_providers,
        load_quietly,
    )
    from dq_ledger.project.file import read_project

    if dags is not None and not dags.exists():
        raise DQError(f"there is no folder {dags}")
    findings, found = list(examine_providers()), None
    if not no_ledger:
        try:
            found = open_ledger(ledger)
            faults = list(examine_ledger(found))
        except DQError as error:
            faults = [SetupProblem("ledger", "settings", str(error))]
        findings, found = findings + faults, None if faults else found
    with output.working("Loading the DAGs"):
        loaded, broken = load_quietly(dags)
    findings += [SetupProblem("import_error", file, _gist(error)) for file, error in broken.items()]
    findings += examine_dags(loaded, found, settings.setting("on_block") or "skip")
    covered, mode = None, settings.attach_mode()
    if mode == "enforce" and (given := str(settings.setting("attach"))).lower() != mode:
        findings.append(
            SetupProblem("settings", "[dq] attach", f"{given!r} is taken for enforce; write off, observe or enforce")
        )
    if (file := project or settings.project_file()) or mode != "off":
        try:
            read = read_project(file)
            findings += examine_project(read)
            covered = coverage(read, loaded)
        except DQError as error:
            findings.append(SetupProblem("bad_project", "[dq] project", str(error)))
    if json:
        found_in = {"dags": len(loaded), "findings": [asdict(each) for each in findings]}
        output.say_json({"ok": not findings, **found_in, "coverage": covered and asdict(covered)})
    else:
        if covered:
            output.say(covered)
        for finding in findings:
            output.say(f"{finding.code}: {finding.where}: {finding.message}")
        examined = f"{counted(len(loaded), 'DAG')}{f' and the ledger at {found.location}' if found else ''}"
        output.say(f"{counted(len(findings), 'problem')} in {examined}.")
    raise typer.Exit(output.BLOCKED if findings else output.PASSED)


def _gist(traceback: str) -> str:
    """The last exception's own lines, without the frames, which are indented."""
    return " ".join(reversed(list(takewhile(lambda line: line[:1] != " ", reversed(traceback.strip().splitlines())))))
