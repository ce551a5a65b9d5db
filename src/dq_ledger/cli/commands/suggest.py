"""dq suggest"""

import shlex
from typing import Annotated

import typer

from dq_ledger.cli import output
from dq_ledger.cli.options import (
    JsonOption,
    LoadsOption,
    ReaderOption,
    ReferenceOption,
    RelatedOption,
    SourceArgument,
    TableOption,
    TimeoutOption,
    WhereOption,
    open_source,
    reading,
    references,
    refuse_unless,
)
from dq_ledger.errors import DQError


def suggest(
    source: SourceArgument,
    rules: Annotated[
        str | None, typer.Option("--output", "-o", metavar="RULES", help="The rule file to write, or to add to.")
    ] = None,
    table: TableOption = None,
    where: WhereOption = None,
    reader: ReaderOption = None,
    by: LoadsOption = None,
    related: RelatedOption = None,
    reference: ReferenceOption = None,
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="The ruleset's name, if the rule file is new.")
    ] = None,
    owner: Annotated[
        str | None, typer.Option(metavar="NAME", help="The ruleset's owner, if the rule file is new.")
    ] = None,
    limit: Annotated[int, typer.Option(metavar="30", help="The most rules to draft.")] = 30,
    prompt: Annotated[
        bool, typer.Option("--prompt", help="Draft nothing, and print a prompt that asks a language model for rules.")
    ] = False,
    with_values: Annotated[
        bool,
        typer.Option("--with-values", help="With --prompt, include values from cells, such as the commonest ones."),
    ] = False,
    query_timeout: TimeoutOption = None,
    json: JsonOption = False,
) -> None:
    """Draft rules from a file or a table."""
    from dq_ledger.authoring import profiling, suggesting

    refuse_unless(prompt, "--prompt", with_values=with_values)
    if prompt and rules:
        raise DQError("--prompt writes no rule file; leave -o out")
    data, options = open_source(source, table), reading(table, where, reader, query_timeout)
    options |= {"by": by, "related": related, "references": references(reference)}
    if prompt:
        from dq_ledger.authoring.skill.brief import brief

        engine = getattr(data, "conn_type", source.partition(":")[0].partition("+")[0]) if table else "duckdb"
        with output.working("Profiling"):
            text = brief(profiling.profile(data, **options), with_values=with_values, dialect=engine)
        output.say_json({"prompt": text}) if json else output.say(text)
        return
    with output.working("Profiling, and drafting rules"):
        found = suggesting.suggest(data, rules, name=name, owner=owner, limit=limit, **options)
    if json:
        output.say_json(found.to_dict() | {"rules": found.ruleset.to_dict()["rules"]})
    elif rules:
        output.say(found)
    else:
        output.say(found.text.rstrip())
        output.note(found)
    if rules and (found.added or found.changed):
        output.note(f"Nothing new is enforced yet. Next: dq backtest, then dq review {shlex.quote(rules)}")
