"""The options that most commands share."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dq_ledger.base.scoring import FailOn
from dq_ledger.errors import DQError

if TYPE_CHECKING:
    from dq_ledger.ledger.ledger import Ledger

LedgerOption = Annotated[
    str | None,
    typer.Option(
        "--ledger",
        envvar="DQ_LEDGER",
        metavar="URL",
        help="The ledger's folder or URL. By default, Airflow's results_path setting.",
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON value and nothing else.")]
AssetArgument = Annotated[str, typer.Argument(metavar="ASSET", help="The asset's name.")]
RulesArgument = Annotated[Path, typer.Argument(metavar="RULES", help="A rule file.")]
ByOption = Annotated[str | None, typer.Option("--by", metavar="NAME", help="Who decides this. By default, your login.")]
ReplaceOption = Annotated[bool, typer.Option("--replace", help="Write over the file if it exists.")]
FailOnOption = Annotated[FailOn, typer.Option(help="What blocks.")]

# What a run is recorded with.
RunIdOption = Annotated[
    str | None, typer.Option(metavar="ID", help="The run that this is part of. By default a new one.")
]
AsOfOption = Annotated[str | None, typer.Option(metavar="TIME", help="The time that the data stands for.")]
PartitionOption = Annotated[str | None, typer.Option(metavar="LABEL", help="The partition that the data is.")]
UpstreamOption = Annotated[
    list[str] | None, typer.Option(metavar="ASSET", help="An asset that it was built from. Repeatable.")
]


def open_ledger(location: str | None) -> "Ledger":
    """The ledger that the option, the environment or Airflow names."""
    from dq_ledger.ledger.ledger import find_ledger

    return find_ledger(location or None)


def pairs(given: Iterable[str] | None, option: str, form: str, example: str) -> dict[str, str]:
    """The keys and values of a repeatable option."""
    if not all("=" in pair for pair in given or ()):
        raise DQError(f"{option} takes {form}, like {option} {example}")
    return dict(pair.split("=", 1) for pair in given or ())


def refuse_unless(applies: bool, what: str, **options: object) -> None:
    """Refuse an option that would be ignored."""
    if given := [name for name, value in options.items() if value and not applies]:
        raise DQError(f"--{given[0].replace('_', '-')} is only for {what}; leave it out")
