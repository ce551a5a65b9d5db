"""The options that commands share: for the ledger, a source, a profile and a gate's policy."""

import inspect
import json
from collections.abc import Callable, Iterable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dq_ledger.base.scoring import FailOn
from dq_ledger.errors import DQError, PolicyError
from dq_ledger.host import host

if TYPE_CHECKING:
    from dq_ledger.ledger.ledger import Ledger


LedgerOption = Annotated[
    str | None,
    typer.Option(
        "--ledger",
        envvar="DQ_LEDGER",
        metavar="URL",
        help="The ledger's folder or URL. By default it is Airflow's [dq] results_path setting.",
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the answer as one JSON value, and nothing else.")]
AssetArgument = Annotated[str, typer.Argument(metavar="ASSET", help="The asset's name.")]
RulesArgument = Annotated[Path, typer.Argument(metavar="RULES", help="A rule file.")]
ByOption = Annotated[
    str | None,
    typer.Option(
        "--by", metavar="NAME", help="The person to record as having decided this. By default it is your login."
    ),
]
ReplaceOption = Annotated[bool, typer.Option("--replace", help="Write over the file if it exists.")]
FailOnOption = Annotated[
    FailOn, typer.Option(help="What blocks the run: a failed rule of severity error, a warning too, or nothing.")
]

# What a run is recorded with.
RunIdOption = Annotated[
    str | None, typer.Option(metavar="ID", help="The run that the results belong to. By default a new run is made.")
]
AsOfOption = Annotated[
    str | None, typer.Option(metavar="TIME", help="The date or time that the data stands for. By default it is now.")
]
PartitionOption = Annotated[
    str | None, typer.Option(metavar="LABEL", help="A label for these rows, such as their day. Gates can select on it.")
]
UpstreamOption = Annotated[
    list[str] | None, typer.Option(metavar="ASSET", help="An asset that this one was just built from. Repeatable.")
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


SourceArgument = Annotated[
    str,
    typer.Argument(
        metavar="SOURCE",
        help="A path, glob or URL of files. With --table, a database: its SQLAlchemy URL, or conn:ID for "
        "an Airflow connection.",
    ),
]
TableOption = Annotated[
    str | None, typer.Option("--table", metavar="NAME", help="The table to read, if SOURCE is a database.")
]
WhereOption = Annotated[
    str | None, typer.Option("--where", metavar="SQL", help="Read only the rows that meet this SQL condition.")
]
ReaderOption = Annotated[
    list[str] | None,
    typer.Option(
        "--reader", metavar="KEY=VALUE", help="An option for reading files, such as encoding=cp1252. Repeatable."
    ),
]
TimeoutOption = Annotated[
    str | None, typer.Option(metavar="1h", help="The time limit of each query. By default it is one hour.")
]


def reader_options(given: list[str] | None) -> dict[str, str]:
    """What the engine takes for the --reader options."""
    return pairs(given, "--reader", "KEY=VALUE", "encoding=cp1252")


def reading(table: str | None, where: str | None, reader: list[str] | None, timeout: str | None) -> dict[str, Any]:
    """The keywords that say which rows to read, and how."""
    how = {"reader": reader_options(reader), "connections": database_hook, "query_timeout": timeout}
    return {"table": table, "where": where, **how}


def open_source(source: str, table: str | None) -> Any:
    """What the engine takes for a SOURCE argument."""
    from dq_ledger.engine.sources.opening import resolved

    return resolved(source, table is not None)


def database_hook(conn_id: str) -> Any:
    """The hook of an Airflow connection. Airflow is imported only if a command needs one."""
    return host().database_hook(conn_id)


LoadsOption = Annotated[
    str | None,
    typer.Option(
        "--by",
        metavar="COLUMN",
        help="The column that tells one load from another, such as its day. It may also be several columns"
        " with commas, or SQL.",
    ),
]
RelatedOption = Annotated[
    list[str] | None,
    typer.Option(
        "--related", metavar="TABLE", help="Another table or file, whose keys the columns may refer to. Repeatable."
    ),
]
ReferenceOption = Annotated[
    list[str] | None,
    typer.Option(
        "--reference",
        metavar="COLUMN=TABLE:COLUMN",
        help="Say which key of another table a column refers to. Repeatable.",
    ),
]


def references(given: list[str] | None) -> dict[str, str]:
    """What `profile` takes for the --reference options."""
    return pairs(given, "--reference", "COLUMN=TABLE:COLUMN", "customer_id=customers:id")


def _option(name: str, kind: Any, metavar: str | None, about: str, flag: str | None = None) -> inspect.Parameter:
    option = typer.Option(flag or f"--{name.replace('_', '-')}", metavar=metavar, help=about, show_default=False)
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, option]
    )


_OPTIONS = (
    _option("min_score", float, "0..1", "The lowest score that a run in the window may have."),
    _option(
        "reads",
        str,
        "all|new|7d",
        "Which slices the consumer reads, and so whose faults count: all (the default), those of the "
        "newest run, or those of a recent period.",
    ),
    _option("last", int, "N", "How many recent runs are judged; this is the window. By default it is 1."),
    _option(
        "aggregate",
        str,
        "min|mean",
        "Hold each run of the window to --min-score (min, the default), or only their mean.",
    ),
    _option("within", str, "24h", "Judge the runs of this period, instead of the --last runs."),
    _option("min_runs", int, "N", "The fewest runs that the window may have. By default it is --last."),
    _option("max_age", str, "26h", "How old the data of the newest run may be."),
    _option("max_failed", int, "N", "How many rules may fail in a slice, or in a run of the window."),
    _option(
        "must_pass", list[str], "RULE", "A rule that must have passed; a warning or a skip is not enough. Repeatable."
    ),
    _option(
        "dimensions",
        list[str],
        "NAME=SCORE",
        "The lowest score allowed for one dimension, such as completeness=0.99. Repeatable.",
        "--dimension",
    ),
    _option("ruleset", str, "NAME", "Count only this ruleset's results."),
    _option("partition", list[str], "LABEL", "Count only the runs and faults with this label. Repeatable."),
    _option("upstream", bool, None, "Also require that the asset was built from data without faults."),
    _option(
        "upstream_policy",
        str,
        "JSON",
        "Like --upstream, but each ancestor must meet this policy, which is given in JSON.",
    ),
    _option("ignore", list[str], "ASSET", "With --upstream, an ancestor that is not judged. Repeatable."),
    _option("depth", int, "N", "With --upstream, how many levels of ancestors are judged. By default all are."),
    _option("allow_updates_from", list[str], "DAG", "A DAG whose failed loads do not close the gate. Repeatable."),
)


def takes_policy(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the policy's options, in place of its parameter `policy`, which is None if none was given."""

    @wraps(command)
    def with_policy(**arguments: Any) -> None:
        from dq_ledger.gates.policy import QualityPolicy

        keys = {option.name: value for option in _OPTIONS if (value := arguments.pop(option.name)) not in (None, [])}
        if "dimensions" in keys:
            keys["dimensions"] = pairs(keys["dimensions"], "--dimension", "NAME=SCORE", "completeness=0.99")
        if "upstream_policy" in keys:
            try:
                keys["upstream"] = json.loads(keys.pop("upstream_policy"))
            except ValueError:
                raise PolicyError("""--upstream-policy takes JSON, such as '{"min_score": 0.9, "last": 3}'""") from None
        command(policy=QualityPolicy(**keys) if keys else None, **arguments)

    first, *rest = (each for each in inspect.signature(command).parameters.values() if each.name != "policy")
    parameters = [first, *_OPTIONS, *(each.replace(kind=each.KEYWORD_ONLY) for each in rest)]
    with_policy.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_policy.__annotations__ = {each.name: each.annotation for each in parameters}
    return with_policy
