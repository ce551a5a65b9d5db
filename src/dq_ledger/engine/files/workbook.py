"""A sheet of an xlsx workbook, as rows of text."""

import re
import warnings
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime, time
from itertools import islice
from pathlib import Path
from typing import Any

import duckdb

from dq_ledger.base.names import nearest_or_all
from dq_ledger.engine.files import header
from dq_ledger.engine.files.delimited import load_rows
from dq_ledger.engine.files.listing import File
from dq_ledger.engine.files.raw_table import RawTable
from dq_ledger.errors import DQError, SourceError, install_extra

# A formula with no value after it. One that gave empty text has the type "str".
_UNSAVED = re.compile(rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f[^>]*(/>|>[^<]*</f>)(<v ?/>|<v></v>)?</c>')
_CHUNK, _LONGEST_FORMULA = 1 << 22, 1 << 16


def load(raw: RawTable, number: int, file: File) -> None:
    """Add the rows of the workbook's table. A formula counts as the value that was saved with it."""
    try:
        # Slower than the readers built on calamine, but those take #DIV/0! for an empty cell.
        from openpyxl import load_workbook
    except ImportError:
        raise SourceError(f"xlsx files need an extra: {install_extra('xlsx')}") from None
    try:
        with (
            warnings.catch_warnings(action="ignore"),  # Of styles and extensions, which hold no cell.
            Path(file.path).open("rb") as stream,
            closing(load_workbook(stream, read_only=True, data_only=True)) as book,
        ):
            sheet = _chosen(book.worksheets, raw.context.options.sheet, file.name)
            _require_saved(sheet, file.name)
            width = max(map(len, islice(_rows(sheet), header.HEAD_ROWS)), default=0)
            rows = (row + [""] * (width - len(row)) if row else row for row in _rows(sheet))
            load_rows(raw, number, file, enumerate(rows, 1), delimiter=None)
    except (DQError, InterruptedError, duckdb.Error):
        raise
    except Exception as error:  # openpyxl has no error of its own for a damaged file.
        problem = f"{file.name} is damaged, has a password, or is no xlsx workbook ({type(error).__name__})"
        raise SourceError(f"{problem}; save it again, or set the reader option format") from None


def _chosen(sheets: list[Any], wanted: str | None, name: str) -> Any:
    titles = {sheet.title.lower(): sheet for sheet in sheets}
    if wanted is not None:
        if wanted.lower() not in titles:
            raise SourceError(
                f"{name} has no sheet {wanted!r}; {nearest_or_all(wanted, (s.title for s in sheets), 'sheets')}"
            )
        return titles[wanted.lower()]
    # How many of a sheet's first rows have two cells, or any. A page of notes has none with two.
    visible = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
    counts = [[header.filled(row) for row in islice(_rows(sheet), header.HEAD_ROWS)] for sheet in visible]
    for least in (2, 1):
        tables = [sheet for sheet, each in zip(visible, counts, strict=True) if max(each, default=0) >= least]
        if len(tables) > 1:
            listed = ", ".join(repr(sheet.title) for sheet in tables[:20])
            raise SourceError(f"{name} has tables on several sheets; set the reader option sheet to one of {listed}")
        if tables:
            return tables[0]
    return sheets[0]


def _require_saved(sheet: Any, name: str) -> None:
    """openpyxl reads a formula that was never worked out as an empty cell, which most checks let pass."""
    with sheet._get_source() as stream:
        text = b""
        while chunk := stream.read(_CHUNK):
            text = text[-_LONGEST_FORMULA:] + chunk
            if b"<f" in text and (found := _UNSAVED.search(text)):
                raise SourceError(
                    f"cell {found[1].decode()} of {name} has a formula without a saved value; "
                    "open the file in a spreadsheet program and save it, or write values instead"
                )


def _rows(sheet: Any) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # Some programs write a wrong size, beyond which rows would be dropped.
    for values in sheet.iter_rows(values_only=True):
        row = [_text(value) for value in values]
        while row and not row[-1]:
            row.pop()
        yield row


def _text(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.15g}"  # As Excel shows it: 0.1 + 0.2 is 0.3.
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else str(value)
