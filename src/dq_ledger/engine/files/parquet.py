"""Parquet files, which are read where they lie.

The statistics, page indexes and Bloom filters of real files can be wrong, and DuckDB skips rows and answers MIN and MAX
by them. So no condition on a column ever reaches its scan. Row groups are skipped by their row numbers instead, once
the columns of `where` have been read.
"""

import glob
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import duckdb

from dq_ledger.engine.files.context import ReadContext, describe, folded, quoted, require_usable, sql
from dq_ledger.engine.files.listing import File
from dq_ledger.errors import SourceError
from dq_ledger.rules.sql import Column

ROW_NUMBER = "(CAST(file_index AS BIGINT) << 40) + file_row_number"
_INTEGERS = ("INT32", "INT64")
# Up to this many bytes a row, grouping a column's values is quicker than testing each row.
_BYTES_OF_A_CODE = {"BYTE_ARRAY": 3, **dict.fromkeys(_INTEGERS, 1.5)}
_BITS_A_WORD = 64
_EXACT_IN_FLOAT = {"float": 2**53, "float32": 2**24}


def scan(paths: Sequence[str], *, hive: bool = False) -> str:
    """DuckDB's reader of these paths or globs. It trusts their statistics. A missing column is read as NULL."""
    return sql(f"read_parquet([{{paths}}], union_by_name = true, hive_partitioning = {hive})", paths=list(paths))


def unpruned(query: str) -> str:
    """The query's rows. No filter is pushed through a sample, which unlike other barriers costs nothing.

    Statistics would pass, so our own databases do without the optimizer that uses them.
    """
    return f"(FROM ({query}) USING SAMPLE 100 PERCENT (system))"


def reader(paths: Sequence[str]) -> str:
    """Every row of these files, with `file_index` and `file_row_number`."""
    return unpruned(f"SELECT *, file_index, file_row_number FROM {scan(paths)}")


def portable(paths: Sequence[str], numbered: Sequence[str], *, hive: bool) -> str:
    """The rows for users' own DuckDB, with all its optimizers. TRY hides statistics too, but is slower."""
    return f"(SELECT {', '.join(['TRY(COLUMNS(*))', *numbered])} FROM {scan(paths, hive=hive)})"


def span(context: ReadContext, name: str, order: str, conditions: Sequence[str]) -> str:
    """A filter for the scan, on the files and row numbers at which the view has rows that meet the conditions."""
    usable = []
    for condition in conditions:
        with suppress(duckdb.BinderException):  # The rules' query says what is wrong with it.
            describe(context.connection, f"{name} WHERE {condition}")
            usable.append(f"({condition})")
    row = f"{order} & ((1::BIGINT << 40) - 1)"
    query = f"SELECT LIST(DISTINCT {order} >> 40), MIN({row}), MAX({row}) FROM {name} WHERE {' AND '.join(usable)}"
    try:
        files, first, last = context.rows(query)[0] if usable else (None, None, None)
    except (duckdb.DataError, duckdb.InvalidInputException):
        return "true"
    if not files:
        return "false" if usable else "true"
    return f"file_index IN ({', '.join(map(str, sorted(files)))}) AND file_row_number BETWEEN {first} AND {last}"


def columns_of(context: ReadContext, files: Sequence[File]) -> tuple[Column, ...]:
    """The columns of all the files. Raises `SourceError`, naming the one that is damaged."""
    context.rows("SET GLOBAL parquet_metadata_cache = true")  # Else each query parses every footer again.
    try:
        columns = describe(context.connection, scan([glob.escape(file.path) for file in files]))
    except (duckdb.InvalidInputException, duckdb.IOException) as error:
        name = next(
            (file.name for file in files if file.path in str(error)), files[0].name if not files[1:] else "a file"
        )
        problem = "may not be read" if "Permission denied" in str(error) else "is empty, cut off or no Parquet file"
        raise SourceError(f"{name} {problem}; repair it, or set the reader option format") from None
    names = {folded(column.name) for column in columns}
    if any(folded(re.sub("_1$", "", column.name)) in names for column in columns if column.name.endswith("_1")):
        for file in files:  # DuckDB may have renamed one of two names that differ by case.
            require_usable(list(_stored_names(context, file)), file.name)
    return columns


def wide_decimals(context: ReadContext, files: Sequence[File], columns: Sequence[Column]) -> set[str]:
    """The columns and fields of over 38 digits, which DuckDB reads as floats, and not even as the nearest ones."""
    if not any("DOUBLE" in column.type for column in columns):
        return set()
    query = "SELECT DISTINCT name FROM parquet_schema([{paths}]) WHERE precision > 38"
    return {row[0] for row in context.rows(sql(query, paths=[glob.escape(file.path) for file in files]))}


def require_exact_integers(context: ReadContext, files: Sequence[File], columns: Sequence[Column]) -> None:
    """Refuse a column that has floats in one file, and in another has integers that such a float would round."""
    floats = {column.name.lower(): column for column in columns if column.kind in _EXACT_IN_FLOAT}
    if not (floats and files[1:]):
        return
    query = """SELECT LOWER(name), LIST(DISTINCT file_name) FROM parquet_schema([{paths}])
        WHERE type IN ({integers}) AND LOWER(name) IN ({names}) GROUP BY ALL"""
    every = [glob.escape(file.path) for file in files]
    for name, paths in context.rows(sql(query, paths=every, integers=list(_INTEGERS), names=list(floats))):
        column = floats[name]
        too_long = f"ABS(CAST({quoted(column.name)} AS HUGEINT)) > {_EXACT_IN_FLOAT[column.kind]}"
        with suppress(duckdb.BinderException):  # The integers are only in a nested field of the same name.
            if context.rows(f"SELECT BOOL_OR({too_long}) FROM {scan(list(map(glob.escape, paths)))}")[0][0]:
                raise SourceError(
                    f"column {column.name!r} has floats in some files, and in others integers that a float would "
                    "round; write it with one type in all of them, or check those files separately"
                )


def with_narrow_decimals(context: ReadContext, file: File) -> File:
    """A copy of a local file, in which each wide decimal has a type that DuckDB reads exactly."""
    import pyarrow as pa  # Other files need none of it.
    import pyarrow.parquet as pq

    from dq_ledger.engine.sources.frames import has_wide_decimals, narrowed

    with pq.ParquetFile(file.path) as source:
        schema = pa.schema(
            field.with_type(narrowed(source.read([field.name])[0]).type) if has_wide_decimals(field.type) else field
            for field in source.schema_arrow
        )
        with pq.ParquetWriter(copy := context.new_file(), schema) as writer:
            for batch in source.iter_batches():
                context.tick()
                writer.write_batch(batch.cast(schema))
    return replace(file, path=str(copy))


def _stored_names(context: ReadContext, file: File) -> Iterator[str]:
    nested = 0
    query = sql("SELECT name, num_children FROM parquet_schema({path})", path=glob.escape(file.path))
    for name, children in context.rows(query)[1:]:
        if not nested:
            yield name
        nested += (children or 0) - bool(nested)


def require_true_counts(context: ReadContext, files: Sequence[File], columns: Sequence[Column]) -> None:
    """Refuse a footer whose counts disagree. DuckDB notices only once it reads a column, and `COUNT(*)` reads none."""
    flat = [column.name for column in columns if not column.fields and column.kind != "other"] or [""]
    query = """SELECT MIN(file_name) FROM parquet_metadata([{paths}])
        WHERE num_values <> row_group_num_rows AND path_in_schema IN ({flat})"""
    if path := context.rows(sql(query, paths=[glob.escape(file.path) for file in files], flat=flat))[0][0]:
        name = next((file.name for file in files if file.path == path), "a file")
        raise SourceError(f"{name} is damaged: its footer gives two numbers of rows; write it again")


class ParquetStats(NamedTuple):
    """Estimates from the footer: the number of rows, and two hints for `Table`. They affect speed, never results."""

    rows: int
    repetitive: frozenset[str]
    sparse: frozenset[str]


def survey(context: ReadContext, files: Sequence[File]) -> ParquetStats:
    """Estimate all the files from the first one's footer."""
    query = """SELECT path_in_schema, ANY_VALUE(type), SUM(row_group_num_rows), SUM(total_uncompressed_size),
        BOOL_AND(encodings LIKE '%DICTIONARY%'),
        MAX(TRY_CAST(stats_max_value AS DOUBLE)) - MIN(TRY_CAST(stats_min_value AS DOUBLE))
        FROM parquet_metadata({path}) GROUP BY ALL"""
    found = context.rows(sql(query, path=glob.escape(files[0].path)))
    total = len(files) * (found[0][2] if found else 0)
    return ParquetStats(
        total,
        frozenset(
            name for name, kind, rows, size, coded, _ in found if coded and size < _BYTES_OF_A_CODE.get(kind, 0) * rows
        ),
        frozenset(name for name, kind, *_, span in found if kind in _INTEGERS and (span or 0) > _BITS_A_WORD * total),
    )
