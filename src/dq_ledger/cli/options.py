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


SourceArgument = Annotated[
    str,
    typer.Argument(metavar="SOURCE", help="A path, glob or fsspec URL; with --table, a SQLAlchemy URL or conn:ID."),
]
TableOption = Annotated[str | None, typer.Option("--table", metavar="NAME", help="The table, in a database SOURCE.")]
WhereOption = Annotated[str | None, typer.Option("--where", metavar="SQL", help="Read only these rows.")]
ReaderOption = Annotated[
    list[str] | None,
    typer.Option("--reader", metavar="KEY=VALUE", help="How files are read, like encoding=cp1252. Repeatable."),
]
TimeoutOption = Annotated[str | None, typer.Option(metavar="1h", help="The time limit of each query.")]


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
    typer.Option("--by", metavar="COLUMN", help="What tells loads apart: a column, several with commas, or SQL."),
]
RelatedOption = Annotated[
    list[str] | None,
    typer.Option("--related", metavar="TABLE", help="A table or file that columns may refer to. Repeatable."),
]
ReferenceOption = Annotated[
    list[str] | None,
    typer.Option("--reference", metavar="COLUMN=TABLE:COLUMN", help="What a column refers to. Repeatable."),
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
    _option("min_score", float, "0..1", "The least score of a run."),
    _option("reads", str, "all|new|7d", "Which slices' faults count. By default all."),
    _option("last", int, "N", "How many runs the window holds. By default 1."),
    _option("aggregate", str, "min|mean", "Judge each run of the window (the default), or their mean."),
    _option("within", str, "24h", "A window of a period, instead of a count."),
    _option("min_runs", int, "N", "How many runs the window needs. By default --last."),
    _option("max_age", str, "26h", "How old the newest run may be."),
    _option("max_failed", int, "N", "How many rules may fail in a slice, or in a run of the window."),
    _option("must_pass", list[str], "RULE", "A rule that must have passed. Repeatable."),
    _option("dimensions", list[str], "NAME=SCORE", "A dimension's own least score. Repeatable.", "--dimension"),
    _option("ruleset", str, "NAME", "Count only this ruleset's results."),
    _option("partition", list[str], "LABEL", "Count only this partition's runs. Repeatable."),
    _option("upstream", bool, None, "Also require that it was built from good data."),
    _option("upstream_policy", str, "JSON", "Like --upstream, with the keys of a policy that ancestors must meet."),
    _option("ignore", list[str], "ASSET", "An ancestor that is not judged. Repeatable."),
    _option("depth", int, "N", "How many levels of ancestors are judged."),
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
