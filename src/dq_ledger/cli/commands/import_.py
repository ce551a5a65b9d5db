"""dq import"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from dq_ledger.base.text import counted
from dq_ledger.cli import output
from dq_ledger.cli.options import JsonOption, ReplaceOption, refuse_unless
from dq_ledger.errors import DQError

if TYPE_CHECKING:
    from dq_ledger.authoring.exchange.project import ProjectImport
    from dq_ledger.authoring.exchange.translation import Import


def import_(
    kind: Annotated[
        Literal["common-sql", "dbt", "gx", "odcs", "soda", "draft"],
        typer.Argument(
            metavar="KIND",
            help="The format to read: common-sql, dbt, gx, odcs, soda, or draft for a language model's answer.",
        ),
    ],
    file: Annotated[
        Path,
        typer.Argument(
            metavar="FILE",
            help="What to read: a DAG file, a dbt project or schema.yml, a suite, a contract, or a model's answer.",
        ),
    ],
    to: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="PATH",
            help="The rule file to write or, for several tables, a project's folder. By default the rules are printed.",
        ),
    ] = None,
    only: Annotated[
        str | None,
        typer.Option(
            "--model", "--table", metavar="NAME", help="The model or table to import, if the file checks several."
        ),
    ] = None,
    dialect: Annotated[
        str | None, typer.Option(metavar="NAME", help="The SQL dialect of a draft, or of dbt's warehouse.")
    ] = None,
    asset_name: Annotated[
        str | None,
        typer.Option(
            metavar="TEXT", help="For a dbt project: a pattern for each asset's name, as for `dq record dbt`."
        ),
    ] = None,
    related: Annotated[
        list[str] | None, typer.Option(metavar="TABLE", help="Another table that a draft may read. Repeatable.")
    ] = None,
    replace: ReplaceOption = False,
    json: JsonOption = False,
) -> None:
    """Turn another tool's checks into rules, and list those that cannot be translated."""
    from dq_ledger.authoring.exchange import from_common_sql, from_dbt, from_gx, from_odcs, from_soda
    from dq_ledger.authoring.exchange.project import ProjectImport
    from dq_ledger.authoring.exchange.translation import choose
    from dq_ledger.authoring.skill.draft import import_draft

    file = file.parent if file.name == "dbt_project.yml" else file
    whole = kind == "dbt" and (file.is_dir() or file.suffix == ".json")
    refuse_unless(kind == "draft", "a draft", related=related)
    refuse_unless(kind in ("draft", "dbt"), "a draft and dbt", dialect=dialect)
    refuse_unless(kind in ("common-sql", "dbt", "odcs"), "common-sql, dbt and odcs", table=only)
    refuse_unless(whole, "a dbt project", asset_name=asset_name)
    found: Import | ProjectImport
    if whole:
        found = from_dbt.import_dbt_project(file, asset_name=asset_name or "{name}", dialect=dialect)
    elif kind == "dbt":
        found = from_dbt.import_dbt(file, only, dialect)
    elif kind == "draft":
        found = import_draft(file, dialect=dialect or "duckdb", related=related or ())
    elif kind == "gx":
        found = from_gx.import_gx(file)
    elif kind == "odcs":
        found = from_odcs.import_odcs(file)
    elif kind == "soda":
        found = from_soda.import_soda(file)
    else:
        found = from_common_sql.import_common_sql(file, only)
    heading = f"Imported from {file.resolve().name}."
    if not isinstance(found, ProjectImport):
        _rule_file(found, to, heading, replace=replace, json=json)
    elif only or to is None or to.suffix in (".yaml", ".yml", ".json"):
        if not only and len(found.assets) > 1:
            raise DQError(f"{file} has {len(found.assets)} tables; give -o FOLDER for all, or pick one with --table")
        chosen = found.assets[choose(found.assets, only, "table", file)].found
        chosen.left_out += found.left_out
        _rule_file(chosen, to, heading, replace=replace, json=json)
    else:
        _project(found, to, heading, replace=replace, json=json)


def _rule_file(found: "Import", to: Path | None, heading: str, *, replace: bool, json: bool) -> None:
    from dq_ledger.authoring.rule_file import ruleset_text, write_ruleset

    ruleset, comment = found.ruleset(), f"{heading}\n{found.listing()}"
    if to:
        write_ruleset(to, ruleset, comment, replace=replace)
    if json:
        listed = {"left_out": found.left_out, "differences": found.differences}
        output.say_json({"file": to, "ruleset": ruleset.to_dict(), **listed})
        return
    summary = f"{found.listing()}\nImported {counted(len(ruleset.rules), 'rule')}; {len(found.left_out)} left out."
    if to:
        output.say(f"{summary.lstrip()} Wrote {to}.")
    else:
        output.say(ruleset_text(ruleset, comment).rstrip("\n"))
        output.note(summary.lstrip())


def _project(found: "ProjectImport", to: Path, heading: str, *, replace: bool, json: bool) -> None:
    file, whole = found.write(to, heading, replace=replace), found.whole()
    if json:
        listed = {"left_out": whole.left_out, "differences": whole.differences}
        output.say_json({"file": file, "assets": found.entries(), **listed})
        return
    rules = counted(sum(len(asset.found.rules) for asset in found.assets.values()), "rule")
    summary = f"Imported {rules} for {counted(len(found.assets), 'asset')}; {len(whole.left_out)} left out."
    output.say(f"{whole.listing()}\n{summary} Wrote {file}.".lstrip())
