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
    dags: Annotated[
        Path | None, typer.Argument(metavar="DAGS_FOLDER", help="The folder of DAG files. By default it is Airflow's.")
    ] = None,
    no_ledger: Annotated[
        bool, typer.Option("--no-ledger", help="Examine only the DAGs, as in CI where there is no ledger.")
    ] = False,
    project: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The project file. By default it is Airflow's [dq] project setting."),
    ] = None,
    ledger: LedgerOption = None,
    json: JsonOption = False,
) -> None:
    """Find problems in the set-up, in how DAGs wire their checks and gates, and in a project.

    It exits with 1 if it finds one. With a project, it also lists the assets and consumers that are not covered.
    Each problem has one of these codes:

    \b
    ledger            The ledger is not set, cannot be read or written, or overwrites its files.
    import_error      A DAG file does not load.
    bad_rules         A rule file does not load.
    bad_project       The project file has a mistake.
    unreviewed        An asset has no rule in force.
    settings          [dq] attach is misspelt, and so is taken for enforce.
    no_logical_date   A DAG that assets start uses {{ ds }} or the like, which such a run lacks.
    unchecked_asset   Nothing checks the asset of a gate.
    unknown_rule      A gate's must_pass names a rule that does not exist.
    unknown_ruleset   A gate names a ruleset that does not exist.
    bypass            A task does not wait for its DAG's gate, or its trigger rule lets it run anyway.
    two_rulesets      asset_quality gives one asset different rulesets.
    name_clash        Another provider claims the same decorators or [dq] settings.
    missing_provider  OpenLineage is set up, but its Airflow provider is not installed.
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
