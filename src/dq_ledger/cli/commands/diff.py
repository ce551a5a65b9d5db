"""dq diff"""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dq_ledger.cli import output
from dq_ledger.cli.options import JsonOption, ReaderOption, ReplaceOption, TimeoutOption, open_source, reader_options
from dq_ledger.errors import DQError, SourceError

if TYPE_CHECKING:
    from dq_ledger.engine.sources.opening import Opened

_SOURCE = "A path, glob or URL of files; or a database, as a SQLAlchemy URL or conn:ID."
_Rows = Iterator[list[Any]]


def _names(flag: str, about: str) -> Any:
    return typer.Option(flag, metavar="COLUMN", help=f"{about} Repeatable.")


def diff(
    left: Annotated[str, typer.Argument(metavar="LEFT", help=_SOURCE)],
    right: Annotated[str, typer.Argument(metavar="RIGHT", help="The other side, in any of the same forms.")],
    key: Annotated[list[str], _names("--key", "The column by which rows are matched.")],
    table: Annotated[
        str | None, typer.Option(metavar="NAME", help="The table to read on each side that is a database.")
    ] = None,
    to_table: Annotated[
        str | None, typer.Option(metavar="NAME", help="The table on the right side, if it has another name.")
    ] = None,
    to_key: Annotated[
        list[str] | None, _names("--to-key", "The key column on the right side, if it has another name.")
    ] = None,
    column: Annotated[
        list[str] | None,
        _names("--column", "Compare only this column. By default, all columns that both sides have are compared."),
    ] = None,
    ignore: Annotated[list[str] | None, _names("--ignore", "Do not compare this column.")] = None,
    where: Annotated[
        str | None,
        typer.Option(metavar="SQL", help="Compare only the rows that meet this SQL condition, on both sides."),
    ] = None,
    to_where: Annotated[
        str | None, typer.Option(metavar="SQL", help="The condition for the right side, if it differs from --where.")
    ] = None,
    reader: ReaderOption = None,
    query_timeout: TimeoutOption = None,
    out: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="Write the rows that differ to this .csv, .jsonl or .parquet file."
        ),
    ] = None,
    replace: ReplaceOption = False,
    json: JsonOption = False,
) -> None:
    """Compare two tables or files by key. Exits with 1 if rows differ."""
    from dq_ledger.base.times import parse_duration
    from dq_ledger.engine.diff.result import Diff
    from dq_ledger.engine.diff.result import diff as compare
    from dq_ledger.engine.sources import opening
    from dq_ledger.engine.sources.failures import QueryError
    from dq_ledger.engine.sources.source import DEFAULT_TIMEOUT, Limits

    write = _writer(out.expanduser(), replace) if out else None
    limits = Limits({"command": "diff"}, parse_duration(query_timeout) if query_timeout else DEFAULT_TIMEOUT)
    # Of a file and a database, the table is the database's and the reader options are the file's.
    mixed = _is_database(left) != _is_database(right)

    def opened(side: str, source: str, name: str | None, rows: str | None, stack: ExitStack) -> opening.Opened:
        options = None if mixed and name else reader_options(reader)
        try:
            data = open_source(source, name)
            ready = stack.enter_context(opening.open_source(data, name, rows, limits=limits, reader=options))
            if rows and not _has_rows(ready):
                output.note(f"No row on the {side} side meets {rows}")
        except (SourceError, QueryError) as error:
            raise SourceError(f"on the {side}: {error}") from None
        return ready

    def work(progress: Callable[[str], None]) -> Diff:
        tables = [None if mixed and not _is_database(source) else table for source in (left, right)]
        with ExitStack() as stack:
            ours = opened("left", left, tables[0], where, stack)
            theirs = opened("right", right, to_table or tables[1], to_where or where, stack)
            known = {each.name for side in (ours, theirs) for each in side.rows.table.columns}
            return compare(
                ours,
                theirs,
                _listed(key, known),
                to_key=_listed(to_key, known) or None,
                columns=_listed(column, known) or None,
                ignore=_listed(ignore, known),
                together=left == right and _is_database(left),
                progress=progress,
                write=write,
            )

    with output.working("Opening both sides") as progress:
        found = limits.cancel.run(partial(work, progress))
    output.answer(found, json)
    if out:
        output.note(f"Wrote {out}")
    raise typer.Exit(output.BLOCKED if found.differs else output.PASSED)


def _has_rows(data: "Opened") -> bool:
    from dq_ledger.engine.sql.table import first_rows

    table = data.rows.table
    return bool(
        table.columns and data.source.session.fetch(first_rows(table.dialect, data.rows.select(["1 AS dq"]), 1))
    )


def _is_database(source: str) -> bool:
    from fsspec import available_protocols

    scheme, is_url, _ = source.partition("://")
    return source.startswith("conn:") or (bool(is_url) and scheme.split("::")[0] not in available_protocols())


def _listed(given: list[str] | None, known: set[str]) -> list[str]:
    """Commas separate names, unless a column has them in its name."""
    names = [[name] if name in known else map(str.strip, name.split(",")) for name in given or ()]
    return list(dict.fromkeys(name for each in names for name in each))


def _writer(path: Path, replace: bool) -> Callable[[list[str], _Rows], None]:
    """What writes the file whole or not at all. A path that will not do is refused before the work starts."""
    write = {".csv": _csv, ".jsonl": _json_lines, ".parquet": _parquet}.get(path.suffix.lower())
    if write is None:
        raise DQError(f"the name {path} does not show a format; end it in .csv, .jsonl or .parquet")
    if path.exists() and not replace:
        raise DQError(f"{path} exists; give --replace to write over it")
    if not os.access(path.parent, os.W_OK):
        raise DQError(f"{path} cannot be written: its folder is missing or read-only")

    def whole(names: list[str], rows: _Rows) -> None:
        try:
            with TemporaryDirectory(prefix=".dq-", dir=path.parent) as folder:
                (draft := Path(folder, path.name)).touch(0o600)
                write(draft, names, rows)
                draft.replace(path)
        except OSError as error:
            raise DQError(f"{path} cannot be written: {error.strerror}") from None

    return whole


def _csv(path: Path, names: list[str], rows: _Rows) -> None:
    import csv

    from dq_ledger.cli.sql_shell import escape_formulas

    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(escape_formulas, names))
        writer.writerows([escape_formulas(value) if isinstance(value, str) else value for value in row] for row in rows)


def _json_lines(path: Path, names: list[str], rows: _Rows) -> None:
    import orjson

    from dq_ledger.engine.diagnosis.cells import json_value

    with path.open("wb") as file:
        for row in rows:
            record = dict(zip(names, map(json_value, row), strict=True))
            file.write(orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE))


def _parquet(path: Path, names: list[str], rows: _Rows) -> None:
    import pyarrow as pa
    from pyarrow.parquet import ParquetWriter

    from dq_ledger.engine.rejects.failing import unified
    from dq_ledger.engine.sources.python_values import table_of_rows

    batches = iter(lambda: [dict(zip(names, row, strict=True)) for row in islice(rows, 10_000)], [])
    tables = unified(map(table_of_rows, batches))
    first = next(tables, pa.table({name: pa.array([], pa.string()) for name in names}))
    with ParquetWriter(path, first.schema) as writer:
        writer.write_table(first)
        for each in tables:
            writer.write_table(each)
