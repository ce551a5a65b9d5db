"""dq export"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from dq_ledger.base.text import counted
from dq_ledger.cli import output
from dq_ledger.cli.options import JsonOption, ReplaceOption, RulesArgument, refuse_unless
from dq_ledger.errors import DQError


def export(
    kind: Annotated[
        Literal["gx", "dbt", "odcs", "sql"],
        typer.Argument(metavar="KIND", help="The format to write: gx, dbt, odcs or sql."),
    ],
    rules: RulesArgument,
    to: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="The file to write. By default the text is printed."),
    ] = None,
    target: Annotated[
        str | None,
        typer.Option(
            "--model",
            "--table",
            metavar="NAME",
            help="The name of the dbt model or the table. By default it is the ruleset's name.",
        ),
    ] = None,
    macros: Annotated[
        Path | None,
        typer.Option(
            metavar="FOLDER",
            help="For dbt: the project's macros folder. A generic test that most rules need is written there.",
        ),
    ] = None,
    dialect: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="For dbt and odcs: the SQL dialect to write. By default it is duckdb."),
    ] = None,
    replace: ReplaceOption = False,
    json: JsonOption = False,
) -> None:
    """Write rules as a Great Expectations suite, dbt tests, a data contract or Postgres constraints."""
    from dq_ledger.authoring.exchange import to_dbt, to_gx, to_odcs, to_sql
    from dq_ledger.authoring.exchange.translation import write_files
    from dq_ledger.rules.ruleset import RuleSet

    refuse_unless(kind == "dbt", "dbt", macros=macros)
    refuse_unless(
        kind in ("dbt", "odcs") or (kind, dialect) == ("sql", "postgres"),
        "dbt and odcs (constraints are for Postgres)",
        dialect=dialect,
    )
    refuse_unless(kind != "gx", "dbt, odcs and sql", table=target)
    ruleset = RuleSet.from_file(rules)
    if kind == "dbt":
        made = to_dbt.export_dbt(ruleset, target, dialect or "duckdb", macro=macros is not None)
    elif kind == "odcs":
        made = to_odcs.export_odcs(ruleset, target, dialect or "duckdb")
    else:
        made = to_gx.export_gx(ruleset) if kind == "gx" else to_sql.export_sql(ruleset, target)
    if not made.exported:
        raise DQError(f"no rule of {rules} can be exported\n{made.listing()}")
    files = {to: made.text} if to else {}
    write_files(files | ({macros / f"{to_dbt.MACRO_NAME}.sql": to_dbt.MACRO} if macros else {}), replace=replace)
    summary = f"{made.listing()}\nExported {counted(len(made.exported), 'rule')}; {len(made.left_out)} left out."
    if json:
        listed = {"exported": made.exported, "left_out": made.left_out, "differences": made.differences}
        output.say_json({"file": to, "text": made.text, **listed})
    elif to:
        output.say(f"{summary.lstrip()} Wrote {to}.")
    else:
        # Only a terminal gets control characters spelt out: in a file that would change a rule's values.
        output.say(made.text) if output.answer_stream.isatty() else output.answer_stream.write(made.text)
        output.note(summary.lstrip())
