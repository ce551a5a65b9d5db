"""Read CSV and other delimited text. DuckDB reads a tidy file directly; Python's `csv` first rewrites any other.

DuckDB alone is not enough. It refuses mixed line endings, keeps the space after a delimiter, and skips blank lines
without telling. With `strict_mode = false` it takes mixed line endings, but silently drops a row's surplus fields. It
also cannot give the line number of a row that parses but may be no data, such as a note below the table.
"""

import csv
import glob
import re
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice, pairwise, repeat, takewhile
from pathlib import Path
from typing import Any, TextIO

import duckdb

from dq_ledger.base.text import counted
from dq_ledger.engine.files import header
from dq_ledger.engine.files.context import ReadContext, ReaderOptions, sql
from dq_ledger.engine.files.header import HEAD_ROWS, Header, Row
from dq_ledger.engine.files.listing import File
from dq_ledger.engine.files.raw_table import NeedsAllColumnsError, RawTable
from dq_ledger.engine.files.unpacking import as_utf8, wrong_encoding
from dq_ledger.errors import SourceError

LONGEST_ROW = 16_000_000
_DELIMITERS = ",;\t|"
_HEAD_CHARACTERS = 1 << 18


def load(raw: RawTable, number: int, file: File, original: str | None) -> None:
    """Add a file's rows. `original` is where users have it, if DuckDB can read it there as it is."""
    options, text = raw.context.options, as_utf8(raw.context, file)
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_ROW))
    with Path(text.path).open(encoding="utf-8", errors="replace", newline="") as stream:
        lines = _head(_lines(stream, file))
    told = lines[0][4] if lines and lines[0].rstrip("\r\n")[:-1].lower() == "sep=" else None  # Excel's own hint.
    delimiter = options.delimiter or told or max(_DELIMITERS, key=lambda each: _fit(lines, each, options, file))
    raw.delimiters.add(delimiter)
    dialect = _dialect(delimiter, options)
    rows = _head_rows(lines, dialect, file)
    names = rows[header.position(rows) or 0] if rows else []
    dialect["skipinitialspace"] = len(names) > 1 and all(name[:1] in " " for name in names[1:]) and any(names[1:])
    tidy = not (told or dialect["skipinitialspace"] or options.escape or options.skip_footer)
    found = header.find(rows, options, file.name) if tidy else None
    if found and "\ufffd" in "".join(lines):  # DuckDB does not look at the rows that it skips.
        found = None
    if found and raw.words is not None and not all(row[0] for row in rows[found.above :] if row):
        raise NeedsAllColumnsError  # The first column cannot show which rows are empty.
    if found and any(header.filled(after) and not header.filled(row) for row, after in pairwise(rows[found.above :])):
        found = None  # What follows an empty row may be a note or another table.
    # With one column an empty line is a cell, and DuckDB would count those at the end too.
    if found and len(found.names) > 1 and not any("\n" in cell for row in rows[: found.above] for cell in row):
        layout = sql("delim = {delim}, quote = {quote}, escape = {quote}", delim=delimiter, quote=options.quote)
        layout += f", skip = {found.above}"
        try:
            guard = _only_if_tidy(raw, found, delimiter, text)
            _add(raw, number, file, found, f"{_query(text.path, found, layout)} WHERE {guard}", rows)
        except duckdb.InvalidInputException:
            pass  # DuckDB's message may quote cells. `load_rows` either reads the file or names the bad line.
        else:
            raw.queries.append(_query(original, found, layout) if original and text is file else None)
            return
    with Path(text.path).open(encoding="utf-8", newline="") as stream:
        numbered = _numbered(_lines(stream, file), dialect, file)
        load_rows(raw, number, file, chain([(1, [])], islice(numbered, 1, None)) if told else numbered, delimiter)


def load_rows(
    raw: RawTable, number: int, file: File, numbered: Iterator[tuple[int, Row]], delimiter: str | None
) -> None:
    """Add rows, each given with its line, of which the first few hold the header. A sheet has no delimiter."""
    options, target, longest = raw.context.options, raw.context.new_file(), 0
    head = list(islice(numbered, HEAD_ROWS + (options.skip or 0)))
    found = header.find([row for _, row in head], options, file.name)
    raw.queries.append(None)
    if found is None:
        if any(header.filled(row) for _, row in numbered):
            raise SourceError(f"{file.name} starts with over {HEAD_ROWS} empty rows; set the reader option skip")
        return
    width = len(found.names)
    needed = max(n for n, name in enumerate(found.names, 1) if name) if delimiter and options.short_rows != "pad" else 0
    typed = header.typed_columns([row for _, row in head[found.above :] if header.filled(row)])
    body = _without_footer(raw.context, chain(head[found.above :], numbered))
    body = _lone_column(body) if width == 1 else _without_empty(raw.context, body, file, found, typed, not delimiter)
    with target.open("w", encoding="utf-8", newline="") as written:
        writer = csv.writer(written, quoting=csv.QUOTE_ALL)
        for count, (line, row) in enumerate(body):
            if not count % 4096:
                raw.context.tick()
            if len(row) != width:
                if len(row) < needed or header.filled(row[width:]):
                    raise _ragged(file, line, len(row), width)
                row = [*row, *[""] * width][:width]
            if delimiter and "\n" in "".join(row) and _swallows_rows(row, delimiter, options):
                raise SourceError(
                    f"line {line:,} of {file.name} opens a quote that closes on a later line, and the lines between "
                    'look like rows; set the reader option quote to none if they are, or to " if they are one cell'
                )
            longest = max(longest, writer.writerow(row))
    if longest > LONGEST_ROW:
        raise SourceError(f"{file.name} has a row of over {LONGEST_ROW:,} characters, which is the limit")
    layout = (
        f"""delim = ',', quote = '"', escape = '"', new_line = '\\r\\n', max_line_size = {max(4 * longest, 1 << 19)}"""
    )
    _add(raw, number, file, found, _query(str(target), found, layout), [row for _, row in head])
    target.unlink()


def _add(raw: RawTable, number: int, file: File, found: Header, query: str, head: list[Row]) -> None:
    cells = ", ".join(f"c{index}" for index in raw.loads(found.names))
    columns = raw.add(found.names, f"SELECT {number}, {cells} {query}")
    for index, column in enumerate(columns):
        if not column.used and not column.head:
            column.head = [row[index] for row in head[found.above :] if index < len(row) and row[index]]
    raw.context.left_out["above the header"] += found.notes
    raw.guessed = not raw.context.options.columns and raw.context.options.skip is None
    if raw.context.options.skip_footer is None:
        raw.settle_footer(number, columns, file.name)


def _query(path: str, found: Header, layout: str) -> str:
    cells = [f"c{index}" for index in range(len(found.names))]
    columns = ", ".join(f"{cell}: 'VARCHAR'" for cell in cells)
    size = "" if "max_line_size" in layout else ", max_line_size = 524288"  # Its buffers are 16 times that.
    settings = (
        f"auto_detect = false, header = false, hive_partitioning = false, {layout}{size}, columns = {{{columns}}}"
    )
    return f"FROM read_csv({sql('{path}', path=glob.escape(path))}, {settings})"


def _only_if_tidy(raw: RawTable, found: Header, delimiter: str, file: File) -> str:
    """A condition that makes DuckDB's query fail on any row that needs `load_rows` instead."""
    width, options = len(found.names), raw.context.options
    tests = [f"COALESCE({', '.join(f'c{index}' for index in raw.loads(found.names))}) IS NULL"]
    for index in range(width if _doubts_quotes(options) and _has_quote(file) else 0):
        cell = f"c{index}"
        template = f"CASE WHEN CONTAINS({cell}, CHR(10)) THEN REGEXP_FULL_MATCH({cell}, {{rows}}) END"
        tests.append(sql(template, rows=_swallowed(index, width, delimiter)))
    return f"CASE WHEN {' OR '.join(tests)} THEN ERROR('untidy') ELSE true END"


def _has_quote(file: File) -> bool:
    with Path(file.path).open("rb", buffering=0) as stream:
        return any(b'"' in chunk for chunk in iter(lambda: stream.read(1 << 16), b""))


def _doubts_quotes(options: ReaderOptions) -> bool:
    return "quote" not in options.model_fields_set


def _swallowed(index: int, width: int, delimiter: str) -> str:
    """A pattern for what two stray quotes enclose: the end of a row, some whole rows, and the start of a row."""
    mark = f"\\x{ord(delimiter):02x}" if delimiter.isascii() else delimiter
    cell = f"[^{mark}\\n]*"
    # In prose a space follows a comma.
    further = f"(?:{mark}(?:[^{mark}\\n ]{cell})?)"
    rest, whole, start = (cell + further * count for count in (width - 1 - index, width - 1, index))
    return f"{rest}\\n(?:(?:{whole}|\\r?)\\n)*{start}"


def _swallows_rows(row: Row, delimiter: str, options: ReaderOptions) -> bool:
    return (
        len(row) > 1
        and _doubts_quotes(options)
        and any("\n" in cell and re.fullmatch(_swallowed(n, len(row), delimiter), cell) for n, cell in enumerate(row))
    )


def _without_footer(context: ReadContext, rows: Iterable[tuple[int, Row]]) -> Iterator[tuple[int, Row]]:
    """The rows up to the last `skip_footer` that hold something."""
    held, count, footer = deque[tuple[int, Row]](), 0, context.options.skip_footer
    if not footer:
        yield from rows
        return
    for each in rows:
        held.append(each)
        count += bool(header.filled(each[1]))
        while count > footer:
            count -= bool(header.filled(held[0][1]))
            yield held.popleft()
    yield from takewhile(lambda each: not header.filled(each[1]), held)
    context.left_out["at the end"] += count


def _lone_column(rows: Iterable[tuple[int, Row]]) -> Iterator[tuple[int, Row]]:
    """In a file with one column, an empty line between cells is a missing value."""
    gap = 0
    for line, row in rows:
        if row:
            yield from repeat((line, [""]), gap)
            yield line, row
        gap = 0 if row else gap + 1


def _without_empty(
    context: ReadContext, rows: Iterable[tuple[int, Row]], file: File, found: Header, typed: list[int], is_sheet: bool
) -> Iterator[tuple[int, Row]]:
    """The rows that hold something.

    A line of delimiters is how a program writes a row of NULLs, and how a spreadsheet saves the space below its table.
    So it is left out only at the end, and only if there are more rows than such lines.
    """
    given, count, empty, first_empty, is_apart = context.options.empty_rows, 0, 0, 0, False
    for line, row in rows:
        if not any(map(str.strip, row)):
            is_row = is_sheet or len(row) > 1
            if is_row and given == "keep":
                yield line, [""] * len(found.names)
            elif is_row:
                empty, first_empty = empty + 1, first_empty or line
            is_apart = True
            continue
        may_be_header = not count and not typed and context.options.skip is None
        if (
            is_apart
            and not given
            and context.options.skip_footer is None
            and (may_be_header or header.is_note(row, found.names, typed))
        ):
            raise SourceError(
                f"line {line:,} of {file.name} follows an empty row, and looks like a note or a header; set the "
                f"reader option skip to {line - 1} if the table starts there, or else skip_footer to the number "
                "of rows to leave out at the end, which may be 0"
            )
        if empty and not given and not is_sheet:
            raise _empty_row(file, first_empty)
        context.left_out["empty"] += empty
        count, empty, is_apart = count + 1, 0, False
        yield line, row
    if not is_sheet:  # A sheet has no end.
        if not given and 0 < count <= empty:
            raise _empty_row(file, first_empty)
        context.left_out["empty"] += empty


def _empty_row(file: File, line: int) -> SourceError:
    return SourceError(
        f"line {line:,} of {file.name} has only empty cells; set the reader option empty_rows to keep if such rows "
        "are missing values, or to skip to leave them out"
    )


def _ragged(file: File, line: int, count: int, width: int) -> SourceError:
    advice = (
        "put quotes around a cell that holds the delimiter, or set the reader option delimiter, escape or skip"
        if count > width
        else "if the file is whole, set the reader option short_rows to pad, or skip_footer for notes at its end"
    )
    return SourceError(f"line {line:,} of {file.name} has {counted(count, 'field')}, but the header {width}; {advice}")


def _dialect(delimiter: str, options: ReaderOptions) -> dict[str, Any]:
    if len({delimiter, options.quote or "no quote", options.escape or "no escape"}) < 3:
        raise SourceError("the delimiter and the reader options quote and escape must all differ")
    quoting = {"quotechar": options.quote} if options.quote else {"quoting": csv.QUOTE_NONE}
    return {"delimiter": delimiter, "escapechar": options.escape or None, **quoting}


def _lines(stream: TextIO, file: File) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: stream.readline(LONGEST_ROW + 1), ""), 1):
        if len(line) > LONGEST_ROW:
            raise SourceError(f"line {number:,} of {file.name} has over {LONGEST_ROW:,} characters, which is the limit")
        yield line


def _head(every: Iterator[str]) -> list[str]:
    """The first lines: at least a few, however wide they are."""
    lines, size = list[str](), 0
    while len(lines) < HEAD_ROWS and (size < _HEAD_CHARACTERS or len(lines) < 8) and size < LONGEST_ROW:
        if not (line := next(every, "")):
            break
        lines.append(line)
        size += len(line)
    return lines


def _head_rows(lines: list[str], dialect: dict[str, Any], file: File) -> list[Row]:
    return [row for _, row in _numbered(lines, dialect, file, strict=False)]


def _fit(lines: list[str], delimiter: str, options: ReaderOptions, file: File) -> tuple[int, int, int]:
    """How well a delimiter parts the lines: how many have the same number of fields, and how soon a header comes."""
    rows = _head_rows(lines, _dialect(delimiter, options) | {"skipinitialspace": True}, file)
    (width, count), index = header.usual_width(rows), header.position(rows) or 0
    if width < 2:
        return 0, 0, 0
    return 0 if header.looks_like_data(rows[index]) and not options.columns else 1, count, width - index


def _numbered(
    lines: Iterable[str], dialect: dict[str, Any], file: File, strict: bool = True
) -> Iterator[tuple[int, Row]]:
    reader, line = csv.reader(lines, strict=strict, **dialect), 1
    try:
        for row in reader:
            yield line, row
            line = reader.line_num + 1
    except UnicodeError:
        raise wrong_encoding(file) from None
    except csv.Error:
        raise SourceError(
            f"line {line:,} of {file.name} has a quote that is not closed, or text after its closing quote; "
            "set the reader option quote to none if quotes are plain text there, or escape to \\"
        ) from None
