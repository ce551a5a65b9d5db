"""Work out the statistics of `dq_ledger.rules.statistics` on Arrow arrays, where a query would take too long."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import sqlglot
from sqlglot import exp

from dq_ledger.engine.sql.dialects import LOCAL
from dq_ledger.rules import formats, patterns
from dq_ledger.rules.statistics import HUGE, STATISTICS, quantile_rank

assert LOCAL.flavor
BLANK = patterns.translate(formats.BLANK, LOCAL.flavor)
"""For Arrow, whose patterns are those of DuckDB."""

_HUGE = pa.scalar(HUGE)
_FUNCTIONS: dict[type, Any] = {exp.EQ: pc.equal, exp.NEQ: pc.not_equal, exp.LT: pc.less, exp.Floor: pc.floor}
_AGGREGATES: dict[str, Callable[[Any], Any]] = {
    "rows": lambda values: values.true_count,
    "count": lambda values: len(values) - values.null_count,
    "sum": lambda values: pc.sum(values).as_py(),
    "max": lambda values: pc.max(values).as_py(),
}


def is_usable(numbers: Any) -> Any:
    """Whether each is a `{number}`, and not odd."""
    return pc.less_equal(pc.abs(numbers), _HUGE)


def statistic(name: str, **parts: Any) -> Any:
    """The statistic of that name, given the arrays that its SQL names."""
    return _AGGREGATES[STATISTICS[name].aggregate](_compiled(_tree(name))(parts))


def percentiles(numbers: Any, percents: range) -> list[float]:
    """These percentiles of numbers, of which there must be one."""
    count = len(numbers)
    places = [(quantile_rank(percent, count) - 1) / max(count - 1, 1) for percent in percents]
    return list(pc.quantile(numbers, places, interpolation="nearest").to_pylist())


@cache
def _tree(name: str) -> exp.Expr:
    return sqlglot.parse_one(STATISTICS[name].of.replace("{", "").replace("}", ""))


@cache
def _compiled(node: exp.Expr) -> Callable[[Mapping[str, Any]], Any]:
    if isinstance(node, exp.Column):
        return lambda parts: parts[node.name]
    if isinstance(node, exp.Literal):
        value = pa.scalar(float(node.name))
        return lambda parts: value
    function, operands = _FUNCTIONS[type(node)], [_compiled(each) for each in node.iter_expressions()]
    return lambda parts: function(*(operand(parts) for operand in operands))
