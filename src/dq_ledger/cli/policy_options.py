"""A gate's policy as command-line options, for each command that takes one."""

import inspect
import json
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

import typer

from dq_ledger.cli.options import pairs
from dq_ledger.errors import PolicyError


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
