"""dq backtest"""

from typing import Annotated

import typer

from dq_ledger.cli import output
from dq_ledger.cli.options import (
    FailOnOption,
    JsonOption,
    LoadsOption,
    ReaderOption,
    RulesArgument,
    SourceArgument,
    TableOption,
    TimeoutOption,
    WhereOption,
    open_source,
    reading,
)


def backtest(
    rules: RulesArgument,
    source: SourceArgument,
    by: LoadsOption = None,
    table: TableOption = None,
    where: WhereOption = None,
    reader: ReaderOption = None,
    fail_on: FailOnOption = "error",
    samples: Annotated[
        int, typer.Option(metavar="3", min=0, max=1000, help="How many failing rows to show for each rule.")
    ] = 3,
    query_timeout: TimeoutOption = None,
    json: JsonOption = False,
) -> None:
    """Show how rules would have fared on past loads. Without --by, each file of a glob is a load."""
    from dq_ledger.authoring import backtesting

    options = reading(table, where, reader, query_timeout)
    with output.working("Backtesting"):
        found = backtesting.backtest(
            rules, open_source(source, table), by=by, fail_on=fail_on, samples=samples, **options
        )
    output.answer(found, json)
