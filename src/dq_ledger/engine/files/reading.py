"""Make the files of a path, glob, folder or URL one table."""

import glob
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from dq_ledger.base.redact import source_address
from dq_ledger.engine.files import delimited, json_records, parquet, remote, workbook
from dq_ledger.engine.files.context import (
    SMALL_ROWS,
    ReadContext,
    describe,
    folded,
    may_read,
    order_name,
    without_columns,
)
from dq_ledger.engine.files.filesystems import is_local, is_object_store, reaching
from dq_ledger.engine.files.inference import Inference
from dq_ledger.engine.files.listing import File, Listing, find
from dq_ledger.engine.files.partitions import Partitions, partitions, simple_conditions
from dq_ledger.engine.files.raw_table import NeedsAllColumnsError, RawTable
from dq_ledger.engine.files.unpacking import downloaded, unpacked
from dq_ledger.engine.sql.dialects import LOCAL
from dq_ledger.engine.sql.table import Table
from dq_ledger.errors import SourceError
from dq_ledger.rules.sql import Column

_LONGEST_PORTABLE = 6_000
_LARGE_CSV = 4_000_000


def attach(
    context: ReadContext,
    location: Any,
    name: str,
    storage_options: Mapping[str, Any],
    where: str | None = None,
    words: frozenset[str] | None = None,
    only: Listing | None = None,
) -> tuple[Table, list[str]]:
    """Make the files a DuckDB table of that name. Returns it, and the paths that its queries will need to read.

    Hive folders that `where` rules out are skipped. `words` are all the words in the rules: if they are given, a large
    CSV file loads only the columns named among them. `only` gives the files, if they were listed already.
    """
    listing = only or find(os.fspath(location), storage_options, context.options.format)
    is_hive = any(file.keys for file in listing.files)
    parts = partitions(context, listing.files, where, name) if is_hive else Partitions(listing.files, {})
    listing = replace(listing, files=parts.files)
    pairs = _readable(context, listing, name)
    files, origins = [file for _, file in pairs], tuple(given.path for given, _ in pairs)
    parts, kind = replace(parts, files=files), _one_format(files, listing.location)
    originals = [_original(listing, given) for given, _ in pairs]
    if kind == "parquet":
        own = parquet.columns_of(context, files)
        if wide := parquet.wide_decimals(context, files, own):
            local = [each for file in downloaded(context, listing) for each in unpacked(context, file)]
            files, originals = [parquet.with_narrow_decimals(context, file) for file in local], [None]
            parts, own = replace(parts, files=files), parquet.columns_of(context, files)
            # A column that is too wide for any decimal has become text, but rules must still read it as numbers.
            own = tuple(
                replace(each, mixed=True) if each.name in wide and each.kind == "text" else each for each in own
            )
        parquet.require_exact_integers(context, files, [column for column in own if may_read(words, column.name)])
        paths = [file.path for file in files]
        table = _of_parquet(context, parts, own, name, listing, originals, where)
        return replace(table, origins=origins), [*paths, *map(glob.escape, paths)]

    def load(raw: RawTable) -> tuple[Table, list[str]]:
        context.left_out.clear()
        if kind == "json":
            json_records.load_all(raw, list(enumerate(files)))
        else:
            for number, (file, original) in enumerate(zip(files, originals, strict=True)):
                delimited.load(raw, number, file, original) if kind == "csv" else workbook.load(raw, number, file)
        return replace(_of_text(raw, parts, name), origins=origins), []

    with reaching(listing.location, "read"):
        is_large = kind == "csv" and sum(Path(file.path).stat().st_size for file in files) > _LARGE_CSV
    if is_large and words is not None:
        with suppress(NeedsAllColumnsError):
            return load(RawTable(context, f"{name}_cells", words))
    return load(RawTable(context, f"{name}_cells"))


def _readable(context: ReadContext, listing: Listing, name: str) -> list[tuple[File, File]]:
    """Each listed file, paired with a file that DuckDB can read. A zip archive has a pair for each of its members."""
    files, compressed = listing.files, any(file.compression for file in listing.files)
    if is_local(listing.fs):
        reachable = files
    elif is_object_store(listing.fs) and not compressed and all(file.format == "parquet" for file in files):
        reachable = remote.served(context, listing.fs, files, name)
    else:
        reachable = downloaded(context, listing)
    pairs = list(zip(files, reachable, strict=True))
    return [(given, each) for given, file in pairs for each in unpacked(context, file)] if compressed else pairs


def _original(listing: Listing, file: File) -> str | None:
    """The path or URL at which users can read the file in their own DuckDB, if it knows the compression."""
    if file.compression not in (None, "gz", "zst"):
        return None
    return file.path if is_local(listing.fs) else source_address(listing.fs.unstrip_protocol(file.path))


def _one_format(files: Sequence[File], location: str) -> str:
    if unknown := next((file for file in files if not file.format), None):
        advice = (
            "save it as xlsx" if unknown.name.lower().endswith((".xls", ".ods")) else "set the reader option format"
        )
        raise SourceError(f"the name of {unknown.name} does not say parquet, csv, tsv, json, jsonl or xlsx; {advice}")
    formats = sorted({str(file.format) for file in files})
    if len(formats) > 1:
        raise SourceError(f"{location} holds {' and '.join(formats)} files; choose with a glob, like *.{formats[-1]}")
    return formats[0]


def _keys(parts: Partitions, own: Sequence[Column], number: str) -> list[str]:
    """The SQL of each Hive key that is not a column of the files themselves."""
    taken = {folded(column.name) for column in own}
    return [parts.column(key, number) for key in parts.types if folded(key) not in taken]


def _of_parquet(
    context: ReadContext,
    parts: Partitions,
    own: tuple[Column, ...],
    name: str,
    listing: Listing,
    originals: list[str | None],
    where: str | None,
) -> Table:
    names, keys = [column.name for column in own], _keys(parts, own, "CAST(file_index AS BIGINT)")
    # A file's own column of one of these names would hide DuckDB's virtual one.
    order = None if {b"file_index", b"file_row_number"} & set(map(folded, names)) else order_name(names)
    if keys and b"file_index" in map(folded, names):
        raise SourceError(
            f"{listing.location} has Hive folders and a column file_index, which DuckDB cannot tell apart"
        )
    numbered = [f"{parquet.ROW_NUMBER} AS {order}"] if order else []
    source = parquet.scan([glob.escape(file.path) for file in parts.files])
    every = f"SELECT {', '.join(['*', *keys, *numbered])} FROM {source}"
    context.rows(f"CREATE VIEW {name} AS FROM {parquet.unpruned(every)}")
    columns = describe(context.connection, name)[: len(own) + len(keys)] if keys else own
    parquet.require_true_counts(context, parts.files, own)
    rows, repetitive, sparse = parquet.survey(context, parts.files)
    conditions = simple_conditions(where, about=names) if where else []
    if order and conditions and rows >= SMALL_ROWS:
        some = f"{every} WHERE {parquet.span(context, name, order, conditions)}"
        context.rows(f"CREATE OR REPLACE VIEW {name} AS FROM {parquet.unpruned(some)}")
    theirs = parquet.portable([glob.escape(path) for path in originals if path], numbered, hive=bool(keys))
    portable = f"{theirs} {name}"
    is_plain = all(originals) and not any(file.compression for file in parts.files)
    return Table(
        LOCAL,
        name,
        name,
        columns,
        repetitive=repetitive,
        sparse=sparse,
        small=rows < SMALL_ROWS,
        order=order,
        portable=portable if is_plain and len(portable) < _LONGEST_PORTABLE else None,
    )


def _of_text(raw: RawTable, parts: Partitions, name: str) -> Table:
    typed = Inference(raw).typed()
    if not typed.columns:
        return without_columns(name, raw.rows)
    visible, hidden = typed.selected[: len(typed.columns)], typed.selected[len(typed.columns) :]
    keys, order = _keys(parts, typed.columns, "dq_file"), order_name([column.name for column in typed.columns])
    selected = ", ".join([*visible, *keys, *hidden])
    # An unread column keeps its place, but a query that reads it fails rather than see NULL.
    read = ["dq_file", "rowid", *(column.sql for column in raw.columns.values() if column.used)]
    unread = [f"CAST(ERROR('the column was not loaded') AS VARCHAR) AS {each}" for each in typed.unread]
    cells = f"(SELECT {', '.join([*read, *unread])} FROM {raw.table})" if unread else raw.table
    number = "(CAST(dq_file AS BIGINT) << 40) + rowid" if parts.files[1:] else "rowid"
    raw.context.rows(f"CREATE VIEW {name} AS SELECT {selected}, {number} AS {order} FROM {cells}")
    found = describe(raw.context.connection, name)[: len(visible) + len(keys)]
    columns = [
        replace(noted, kind=each.kind, type=each.type, fields=each.fields, void=each.void)
        for noted, each in zip(typed.columns, found, strict=False)
    ]
    query = raw.queries[0] if len(parts.files) == 1 else None
    portable = f"(SELECT {selected}, ROW_NUMBER() OVER () AS {order} {query}) {name}"
    return Table(
        LOCAL,
        name,
        name,
        (*columns, *found[len(columns) :]),
        small=raw.rows < SMALL_ROWS,
        order=order,
        portable=portable if query and len(portable) < _LONGEST_PORTABLE else None,
    )
