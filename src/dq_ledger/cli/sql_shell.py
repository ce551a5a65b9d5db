"""The work of `dq sql`: run a query, print its rows as a table, JSON or CSV, and prompt for the next."""

import csv
import re
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import date, time, timedelta
from decimal import Decimal
from itertools import islice
from typing import Any

import duckdb
import orjson

from dq_ledger.base.text import counted, printable
from dq_ledger.cli import output
from dq_ledger.errors import DQError
from dq_ledger.query.database import view_names

TABLE_ROWS = 10_000

_NUMBER = re.compile(r"[+-]?[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]+)?")
# Where a spreadsheet could find a formula: at the start, or after what some of them take for a separator.
_FORMULA = re.compile(r"^(?=[\t\r])|(?:^(?=\s*[=+\-@\uff1d\uff0b\uff0d\uff20])|(?<=[;\t\r\n])(?=[=+\-@]))")


def run(connection: duckdb.DuckDBPyConnection, query: str, say: Callable[[duckdb.DuckDBPyConnection], None]) -> None:
    """Execute the query and print its rows, in another thread: one that DuckDB has put to work can miss Ctrl-C."""
    try:
        with ThreadPoolExecutor(1) as pool:
            try:
                pool.submit(lambda: say(connection.execute(query))).result()
            except KeyboardInterrupt:
                connection.interrupt()
                raise
    finally:
        connection.abort()  # Rows that were not fetched would hold up the next statement.


def say_table(result: duckdb.DuckDBPyConnection) -> None:
    rows = list(islice(_rows(result), TABLE_ROWS + 1))
    output.say_table(_names(result), ([_text(value) for value in row] for row in rows[:TABLE_ROWS]))
    if len(rows) > TABLE_ROWS:
        output.note(f"dq: only the first {counted(TABLE_ROWS, 'row')} are shown; --csv and --json give them all")


def say_json(result: duckdb.DuckDBPyConnection) -> None:
    """An array of objects, one a line."""
    names = _names(result)
    nested = [str(column[1]) == "JSON" for column in result.description]
    opening = "[\n"
    for row in _rows(result):
        values = (
            orjson.Fragment(value) if is_json and value else _plain(value)
            for value, is_json in zip(row, nested, strict=True)
        )
        output.answer_stream.write(opening + orjson.dumps(dict(zip(names, values, strict=True))).decode())
        opening = ",\n"
    output.say("[]" if opening == "[\n" else "\n]")


def say_csv(result: duckdb.DuckDBPyConnection) -> None:
    shown = printable if output.answer_stream.isatty() else str
    writer = csv.writer(output.answer_stream)
    writer.writerow(shown(escape_formulas(name)) for name in _names(result))
    writer.writerows([shown(escape_formulas(_text(value))) for value in row] for row in _rows(result))
    output.answer_stream.flush()


def escape_formulas(text: str) -> str:
    """Text that a spreadsheet would take for a formula gets an apostrophe in front."""
    return text if _NUMBER.fullmatch(text) else _FORMULA.sub("'", text)


def _rows(result: duckdb.DuckDBPyConnection) -> Iterator[tuple[Any, ...]]:
    while batch := result.fetchmany(2048):
        yield from batch


def _names(result: duckdb.DuckDBPyConnection) -> list[str]:
    """The columns' names, a repeated one numbered so that no value is lost."""
    names: list[str] = []
    for name, *_ in result.description:
        unique, number = name, 0
        while unique in names:
            number += 1
            unique = f"{name}_{number}"
        names.append(unique)
    return names


def _plain(value: Any) -> Any:
    """The value as orjson can write it, with no number rounded."""
    match value:
        case None | bool() | float() | str():
            return value
        case int() | Decimal():
            return orjson.Fragment(str(value))
        case list() | tuple():
            return [_plain(item) for item in value]
        case dict():
            return {_text(key): _plain(item) for key, item in value.items()}
        case date() | time():
            return value.isoformat()
        case timedelta():
            return value.total_seconds()
    return str(value)


def _text(value: Any) -> str:
    match value:
        case None:
            return ""
        case bool() | list() | tuple() | dict():
            return orjson.dumps(_plain(value)).decode()
    return str(value)


Connection = duckdb.DuckDBPyConnection

_HELP = "End each statement with a semicolon. `DESCRIBE runs;` lists columns, `.refresh` reads new runs, `.quit` exits."


def prompt(connect: Callable[[], Connection], answer: Callable[[Connection, str], None]) -> None:
    """Answer statements until the input ends. At a terminal a mistake costs its statement; in a pipe it ends all."""
    connection, typed = connect(), ""
    interactive = sys.stdin.isatty()
    if interactive:
        output.note(f"Views: {', '.join(view_names(connection))}, rolling_scores(n)\n{_HELP}")
    while True:
        try:
            line = _read(("..> " if typed else "dq> ") if interactive else "")
            command = "" if typed else (line or "").strip().rstrip(";").lower()
            if line is None or command in (".quit", ".exit", "quit", "exit", r"\q"):
                break
            if command == ".refresh":
                connection = connect()
            elif command.startswith(".") or command == "help":
                output.note(_HELP)
            elif (typed or not _blank(line)) and _complete(typed := f"{typed}{line}\n"):
                statement, typed = typed, ""
                answer(connection, statement)
        except (DQError, KeyboardInterrupt) as error:
            if not interactive:
                raise
            typed = ""
            output.note(error)
    if typed:
        answer(connection, typed)


def _read(mark: str) -> str | None:
    with suppress(EOFError):
        return output.ask(mark)
    return None


def _blank(line: str) -> bool:
    return not line.strip() or line.lstrip().startswith("--")


def _complete(text: str) -> bool:
    """Whether the text ends with a semicolon that is in no string or comment."""
    starts = [start for start, kind in duckdb.tokenize(text) if kind != duckdb.token_type.comment]
    return bool(starts) and text.encode().startswith(b";", starts[-1])
