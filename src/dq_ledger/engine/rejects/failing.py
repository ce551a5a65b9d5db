"""The rows that broke row checks, each with the names of those checks."""

import pickle
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from itertools import islice
from tempfile import TemporaryFile
from typing import Any

import pyarrow as pa

from dq_ledger.engine.compile import mark
from dq_ledger.engine.diff.result import differing_rows
from dq_ledger.engine.files.context import describe, folded, quoted, sql
from dq_ledger.engine.sources.failures import QueryError
from dq_ledger.engine.sources.local import Local
from dq_ledger.engine.sources.opening import Opened
from dq_ledger.engine.sources.python_values import array_of, name_of, table_of, table_of_rows, texts_of
from dq_ledger.engine.sources.source import BATCH_ROWS
from dq_ledger.engine.sql.builder import Builder
from dq_ledger.engine.sql.dialects import STANDARD
from dq_ledger.engine.sql.table import derived, first_rows
from dq_ledger.engine.sql.terms import TRUE, Term, joined
from dq_ledger.engine.sql.user_sql import parse_user_sql
from dq_ledger.rules.checks.reconcile import Reconcile
from dq_ledger.rules.checks.rows import Expression, FailingRows
from dq_ledger.rules.rule import DQRule

RULES = "dq_failed_rules"
"""The column that lists the rules that a row broke."""

_NAMES = pa.list_(pa.string())


def own_columns(data: Opened) -> list[str]:
    """The SQL of the table's columns. Rows that come from a quarantine lose their old list of rules."""
    return [quoted(column.name) for column in data.rows.table.columns if column.name != RULES]


def _local_query(data: Opened, rules: Sequence[DQRule], columns: Sequence[str], *, only_failing: bool) -> str:
    """These columns and `RULES`, in the rows' own order where that is known."""
    marked, order = mark(rules, data.rows, data.table), data.rows.table.order
    found = marked.predicates | {rule.name: _returned(data, rule) for rule in rules if isinstance(rule, FailingRows)}
    predicates = {rule.name: found[rule.name] for rule in rules if rule.name in found}
    names = [sql("CASE WHEN {fails} THEN {name} END", fails=each, name=name) for name, each in predicates.items()]
    listed = f"LIST_FILTER([{', '.join(names)}]::VARCHAR[], lambda dq_name: dq_name IS NOT NULL) AS {RULES}"
    where = joined("OR", list(predicates.values())) if only_failing else TRUE
    return marked.rows.select([*columns, listed], where) + (f" ORDER BY {order}" if order else "")


def why_rows_unknown(data: Opened, rule: DQRule) -> str | None:
    """Why this rule's failing rows cannot be identified, or None if they can."""
    table, start = data.rows.table, f"the rows of rule {rule.name} cannot be told, since its"
    if isinstance(rule, Expression) and parse_user_sql(table.dialect, rule.sql, query=False).aggregates:
        return f"{start} expression judges all rows at once"
    if not isinstance(rule, FailingRows) or not isinstance(data.source, Local):
        return None
    advice = "make it SELECT *, or the key alone"
    if not (shared := _shared(data, rule)):
        return f"{start} query returns no column of the table; {advice}"
    computed = parse_user_sql(table.dialect, rule.sql, query=True).computed
    if name := next((name for name in shared if name.lower() in computed), None):
        return f"{start} query computes a value and calls it {name!r}, like a column; give the value another name"
    own = derived(data.rows.where_written(rule.where).select(["*"]), table.alias)
    found = derived(_query_of(data, rule), "dq_found")
    try:
        strays = data.source.session.fetch(
            f"SELECT 1 FROM {found} WHERE NOT EXISTS (SELECT 1 FROM {own} WHERE {_same(data, shared)}) LIMIT 1"
        )
    except QueryError as error:
        return f"{start} query's rows cannot be compared with the table's: {error}"
    return f"{start} query returns rows that are not in the table; {advice}" if strays else None


def _shared(data: Opened, rule: FailingRows) -> list[str]:
    """The table's columns that the rule's query returns too."""
    assert isinstance(data.source, Local)
    with data.source.session.guarded(query := derived(_query_of(data, rule))):
        returned = {folded(column.name) for column in describe(data.source.connection, query)}
    return [column.name for column in data.rows.table.columns if folded(column.name) in returned]


def _same(data: Opened, names: Sequence[str]) -> str:
    alias = data.rows.table.alias
    return " AND ".join(f"dq_found.{name} IS NOT DISTINCT FROM {alias}.{name}" for name in map(quoted, names))


def _returned(data: Opened, rule: FailingRows) -> Term:
    """Whether the rule's query returns a row, as far as the columns that the two share can tell."""
    found, same = derived(_query_of(data, rule), "dq_found"), _same(data, _shared(data, rule))
    return Builder(data.rows, where=rule.where).within(Term(f"EXISTS (SELECT 1 FROM {found} WHERE {same})"))


def _query_of(data: Opened, rule: FailingRows) -> str:
    return data.rows.where_written(rule.where).written(rule.sql, query=True).sql


def all_rows(data: Opened, rules: Sequence[DQRule], columns: Sequence[str]) -> Any:
    """For files and frames: an Arrow table of these columns and `RULES`, which is empty for a good row."""
    assert isinstance(data.source, Local)
    with data.source.session.guarded(""):
        return data.source.connection.sql(_local_query(data, rules, columns, only_failing=False)).to_arrow_table()


def tables(data: Opened, rules: Sequence[DQRule], most: int) -> Generator[Any, None, None]:
    """Up to `most` failing rows of any source, as Arrow tables of one schema. Only one is in memory at a time."""
    if compared := [rule for rule in rules if isinstance(rule, Reconcile)]:
        yield from unified(_with_differences(data, [rule for rule in rules if rule not in compared], compared, most))
        return
    if not isinstance(data.source, Local):
        yield from unified(_fetched(data, rules, most))
        return
    with data.source.session.guarded(""):
        query = f"{_local_query(data, rules, own_columns(data), only_failing=True)} LIMIT {most}"
        for batch in data.source.connection.sql(query).to_arrow_reader(BATCH_ROWS):
            yield pa.Table.from_batches([batch])


def _with_differences(data: Opened, rules: Sequence[DQRule], compared: Sequence[Reconcile], most: int) -> Iterator[Any]:
    """The rows of `reconcile` follow the others, with the columns that it compares."""
    for table in tables(data, rules, most) if rules else ():
        most -= table.num_rows
        yield table
    rows = (row | {RULES: [rule.name]} for rule in compared for row in differing_rows(data, rule))
    while batch := list(islice(rows, min(most, BATCH_ROWS))):
        most -= len(batch)
        yield table_of_rows(batch)


def _fetched(data: Opened, rules: Sequence[DQRule], most: int) -> Iterator[Any]:
    """A database's failing rows. Those of a `failing_rows` query follow the others, with that query's columns."""
    marked = mark(rules, data.rows, data.table)
    queries = [(marked.select(only_failing=True), list(marked.predicates), True)] if marked.predicates else []
    queries += [(_query_of(data, rule), [rule.name], False) for rule in rules if isinstance(rule, FailingRows)]
    for query, names, is_flagged in queries:
        # Some drivers fetch every row of a query before they give the first.
        limited = query if data.rows.table.dialect is STANDARD else first_rows(data.rows.table.dialect, query, most)
        with closing(data.source.session.stream(limited, min(most, BATCH_ROWS))) as batches:
            for columns, rows in batches:
                rows, width = rows[:most], len(columns) - is_flagged * len(names)
                broken = [[n for n, f in zip(names, row[width:] or [1], strict=True) if f] for row in rows]
                cells = {name_of(columns[n]): array_of([row[n] for row in rows]) for n in range(width)}
                yield table_of([*(cells | {RULES: (pa.array(broken, _NAMES), False)}).items()])
                if not (most := most - len(rows)):
                    return


def unified(batches: Iterator[Any]) -> Iterator[Any]:
    """The batches in types that fit them all. Bad rows often break their column's type, so all are seen first."""
    types: dict[str, Any] = {}
    with TemporaryFile(prefix="dq-") as spool:
        count = 0
        for batch in batches:
            for field in batch.schema:
                types[field.name] = _fitting(types.get(field.name, field.type), field.type)
            pickle.dump(batch, spool)
            count += 1
        types |= {RULES: types.pop(RULES)} if RULES in types else {}  # It comes last.
        spool.seek(0)
        for _ in range(count):
            batch = pickle.load(spool)
            yield pa.table({name: _cast(batch, name, kind) for name, kind in types.items()})


def _fitting(one: Any, other: Any) -> Any:
    kinds = [kind for kind in (one, other) if kind != pa.null()]
    if len(set(kinds)) < 2:
        return kinds[0] if kinds else one
    if all(pa.types.is_signed_integer(kind) for kind in kinds) or all(map(pa.types.is_floating, kinds)):
        return max(kinds, key=lambda kind: kind.bit_width)
    if all(map(pa.types.is_decimal, kinds)):
        scale = max(kind.scale for kind in kinds)
        if (digits := scale + max(kind.precision - kind.scale for kind in kinds)) <= 38:
            return pa.decimal128(digits, scale)
    return pa.string()


def _cast(batch: Any, name: str, kind: Any) -> Any:
    if name not in batch.schema.names:
        return pa.nulls(batch.num_rows, kind)
    if kind == pa.string() != batch[name].type:
        return texts_of(batch[name].to_pylist())
    return batch[name].cast(kind)
