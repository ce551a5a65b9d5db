"""Rank a column's different values exactly, from one scan, without sorting them all on one worker.

A window's partition is sorted by one worker. So the values are ranked within small ranges, and only the lowest value
of each range goes on to be ranked among its neighbours, carrying its range's count. The counts of the lower ranges are
then handed back down. A join with the ranges' counts would be simpler, but would pay for a second scan.
"""

from collections.abc import Sequence

from dq_ledger.engine.sql.dialect import Dialect
from dq_ledger.engine.sql.terms import Term, fill, standard

# A number's binary exponent and its first 32 bits, as one whole number that never falls as the number rises. Next to a
# power of two the logarithm may give either exponent, and both round to the same result.
_EXPONENT = "FLOOR(LN({size}) * 1.4426950408889634e0)"
_SIZE = "CASE WHEN ABS({x}) < 1e-60 THEN 1e-60 WHEN ABS({x}) < 1e60 THEN ABS({x}) ELSE 1e60 END"
_RANGE = (
    f"CASE WHEN {{x}} < 0 THEN -1 ELSE 1 END * (({_EXPONENT} + 200) * 4294967296e0"
    f" + FLOOR({{size}} * POWER(2e0, 32 - {_EXPONENT}) + 5e-1))"
)
_RANGES_IN_A_WIDE_ONE = 2**20


def ranked(dialect: Dialect, counts: str, keys: Sequence[str], names: Sequence[str]) -> str:
    """A query of the rows of `counts`, ranked apart for each value of `keys`.

    A row of `counts` has a number in one of the columns `names`, and in `dq_n` how many rows have that number. It gains
    the next lower number as `NAME_before`, the rows up to its own as `dq_place`, and all rows as `dq_total`.
    """

    def add(query: str, *columns: str) -> str:
        return f"SELECT *, {', '.join(columns)} FROM ({query}) dq_rows"

    def sql(template: str, **parts: object) -> str:
        return fill(dialect, standard(dialect, template), "float", parts).sql

    doubles = [fill(dialect, dialect.double, "float", {"x": Term(name)}) for name in names]
    number = f"COALESCE({', '.join(each.sql for each in doubles)})" if names[1:] else doubles[0].sql
    query = add(counts, f"{number} AS dq_x")
    query = add(query, f"{sql(_RANGE, x=Term('dq_x'), size=Term(sql(_SIZE, x=Term('dq_x'))))} AS dq_at")
    query = add(
        query,
        f"{sql('CAST({at} AS BIGINT)', at=Term('dq_at'))} AS dq_range",
        f"{sql('CAST(FLOOR({at} * {part}) AS BIGINT)', at=Term('dq_at'), part=1 / _RANGES_IN_A_WIDE_ONE)} AS dq_wide",
    )
    # The rows that a value stands for at each level. It has NULL where it stands for none, and then keeps to its range.
    weights = ["dq_n", *(f"CASE WHEN dq_below_{level} = 0 THEN dq_size_{level} END" for level in (0, 1))]
    aside = [f"CASE WHEN {weight} IS NULL THEN dq_range END" for weight in weights]
    parts = [f"PARTITION BY {', '.join([*keys, *each])}" for each in (["dq_range"], ["dq_wide", aside[1]], [aside[2]])]
    for level, (weight, part) in enumerate(zip(weights, parts, strict=True)):
        ordered = f"{part} ORDER BY {', '.join(names)}"
        columns = [
            f"SUM({weight}) OVER ({ordered} ROWS UNBOUNDED PRECEDING) - {weight} AS dq_below_{level}",
            f"SUM({weight}) OVER ({part}) AS dq_size_{level}",
        ]
        for name in names:
            last = f"{name}_last_{level - 1}" if level else name
            before = f"LAG({last}) OVER ({ordered})"
            if level:
                before = f"CASE WHEN {weight} IS NULL THEN {name}_before_{level - 1} ELSE {before} END"
            columns += [f"{before} AS {name}_before_{level}", f"MAX({last}) OVER ({part}) AS {name}_last_{level}"]
        query = add(query, *columns)
    query = add(
        query,
        f"dq_below_1 + MAX(dq_below_2) OVER ({parts[1]}) AS dq_below",
        f"MAX(dq_size_2) OVER ({parts[1]}) AS dq_size",
    )
    found = [
        *(f"{name}_before_2 AS {name}_before" for name in names),
        f"dq_n + dq_below_0 + MAX(dq_below) OVER ({parts[0]}) AS dq_place",
        f"MAX(dq_size) OVER ({parts[0]}) AS dq_total",
    ]
    return f"SELECT {', '.join([*keys, *names, 'dq_n', *found])} FROM ({query}) dq_rows"


def commonest(dialect: Dialect, counts: str, keys: Sequence[str], size: int) -> str:
    """A query of some rows of `counts`, among which are the `size` commonest for each value of `keys`.

    A row of `counts` has a text in `dq_value`, and in `dq_n` how many rows have it. It gains its rank as `dq_place`,
    and all rows as `dq_total`. The texts are hashed into 4,096 parts, and only each part's commonest are ranked again.
    """
    hashed = fill(dialect, f"SUBSTRING({dialect.md5}, 1, 3)", "text", {"x": Term("dq_value")})
    order, columns = "ORDER BY dq_n DESC, dq_value", ", ".join([*keys, "dq_value", "dq_n"])
    part, whole = f"PARTITION BY {', '.join([*keys, 'dq_part'])}", f"PARTITION BY {', '.join(keys)}" if keys else ""
    query = f"SELECT {columns}, {hashed.sql} AS dq_part FROM ({counts}) dq_rows"
    query = (
        f"SELECT {columns}, ROW_NUMBER() OVER ({part} {order}) AS dq_rank, SUM(dq_n) OVER ({part}) AS dq_size"
        f" FROM ({query}) dq_rows"
    )
    return (
        f"SELECT {columns}, ROW_NUMBER() OVER ({whole} {order}) AS dq_place,"
        f" SUM(CASE WHEN dq_rank = 1 THEN dq_size END) OVER ({whole}) AS dq_total"
        f" FROM ({query}) dq_rows WHERE dq_rank <= {size}"
    )
