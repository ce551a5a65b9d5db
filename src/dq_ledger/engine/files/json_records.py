"""JSON and JSON Lines. Each record is looked at before any gets a type, so no key is dropped and no number rounded."""

import glob
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import duckdb

from dq_ledger.engine.files.context import DEEPEST, MOST_FIELDS, ReadContext, folded, quoted, require_usable, sql
from dq_ledger.engine.files.listing import File
from dq_ledger.engine.files.raw_table import RawTable
from dq_ledger.engine.files.unpacking import as_utf8, wrong_encoding
from dq_ledger.errors import SourceError

LARGEST_RECORD = 1 << 30
_USUAL_RECORD = 1 << 22
_LARGEST_SEARCHED = 1 << 26
_NEXT_VALUE = re.compile(r"\S")
_INTEGERS = ("UBIGINT", "BIGINT", "HUGEINT")
_FAULTS = {
    "NOT STARTS_WITH(json, '{')": 'is no object like {"id": 1}',
    # DuckDB would check the first value, and most other readers take the last.
    "LEN(JSON_KEYS(json)) > LIST_UNIQUE(JSON_KEYS(json))": "has a key twice, so its value is unclear; remove one",
}


def load_all(raw: RawTable, files: Sequence[tuple[int, File]]) -> None:
    """Add the records of all files at once, since a nested value's type depends on them all."""
    context, records = raw.context, f"{raw.table}_records"
    context.rows(f"CREATE TABLE {records} (file INTEGER, json JSON)")
    for number, file in files:
        _read(context, records, number, as_utf8(context, file))
    for test, fault in _FAULTS.items():
        row, number = context.rows(f"SELECT MIN(rowid), MIN(file) FROM {records} WHERE {test}")[0]
        if row is not None:
            place = context.rows(f"SELECT COUNT(*) FROM {records} WHERE file = {number} AND rowid <= {row}")[0][0]
            raise SourceError(f"record {place:,} of {dict(files)[number].name} {fault}")
    shape, count, long = context.rows(
        f"SELECT JSON_GROUP_STRUCTURE(json), COUNT(*), BOOL_OR(REGEXP_MATCHES(json, '[0-9]{{19}}')) FROM {records}"
    )[0]
    try:
        fields = json.loads(shape) if count else {}
    except RecursionError:
        raise SourceError(f"{files[0][1].name} is nested hundreds of levels deep") from None
    fields = fields if isinstance(fields, dict) else {}
    require_usable(list(fields), files[0][1].name)
    if count == 1 and not context.options.records:
        _refuse_wrapper(fields, files[0][1])
    raw.queries.append(None)
    if fields:
        integer = "HUGEINT" if long else "BIGINT"
        types = ["VARCHAR" if isinstance(each, str) else _type(each, integer) for each in fields.values()]
        pointers = ["/" + key.replace("~", "~0").replace("/", "~1") for key in fields]
        cells = [
            f"cells[{n}]" if kind == "VARCHAR" else sql(f"FROM_JSON(cells[{n}], {{kind}})", kind=json.dumps(kind))
            for n, kind in enumerate(types, 1)
        ]
        extracted = sql(f"SELECT file, JSON_EXTRACT_STRING(json, [{{paths}}]) AS cells FROM {records}", paths=pointers)
        columns = raw.add(list(fields), f"SELECT file, {', '.join(cells)} FROM ({extracted})", types)
        for column, each in zip(columns, fields.values(), strict=True):
            column.strings = each == "VARCHAR"
    else:
        raw.add([], f"SELECT file FROM {records}")
    context.rows(f"DROP TABLE {records}")


def _read(context: ReadContext, records: str, number: int, file: File) -> None:
    size, selected = Path(file.path).stat().st_size, "json"
    if context.options.records:
        path = "$" + "".join(f".{json.dumps(key)}" for key in context.options.records.split("."))
        found = "JSON_TYPE(json, {path}) = 'ARRAY'"
        selected = sql(
            f"UNNEST(CASE WHEN {found} THEN json -> ({{path}} || '[*]') ELSE ERROR('no list') END)", path=path
        )
    with Path(file.path).open("rb") as stream:
        layout = "array" if stream.read(4096).lstrip().startswith(b"[") else "auto"
    # DuckDB's buffers grow with the limit, so only a file that has a large record gets a large one.
    for largest in (_USUAL_RECORD, min(size + 1, LARGEST_RECORD)):
        settings = f"format = '{layout}', hive_partitioning = false, maximum_object_size = {largest}"
        source = sql(f"read_json_objects({{path}}, {settings})", path=glob.escape(file.path))
        try:
            context.rows(f"INSERT INTO {records} SELECT {number}, {selected} FROM {source}")
            return
        except duckdb.InvalidInputException as error:
            said = str(error)
        if "maximum_object_size" not in said:
            break
    if "no list" in said[:40]:
        raise SourceError(
            f"{file.name} has no list under {context.options.records!r}; correct the reader option records"
        )
    raise SourceError(
        f"{file.name} is not valid JSON{_place_of_fault(file) if size < _LARGEST_SEARCHED else ''}; "
        "look for a comment, a missing or extra quote, comma or bracket, or an end that was cut off"
    )


def _place_of_fault(file: File) -> str:
    """Where Python's parser stops, since DuckDB counts neither lines nor records reliably."""
    try:
        text, end, decoder = Path(file.path).read_text("utf-8"), 0, json.JSONDecoder()
        while start := _NEXT_VALUE.search(text, end):
            end = decoder.raw_decode(text, start.start())[1]
    except UnicodeError:
        raise wrong_encoding(file) from None
    except json.JSONDecodeError as error:
        return f" at line {error.lineno:,}, column {error.colno:,}"
    except RecursionError:
        pass
    return ""


def _refuse_wrapper(fields: dict[str, Any], file: File) -> None:
    """One object around lists is far more often an envelope, or a table by columns, than a table of one row."""
    if re.search(r"(?i)\.(jsonl|ndjson)\b", file.name):
        return
    lists = [key for key, each in fields.items() if isinstance(each, list) and isinstance(each[0], dict)]
    if lists:
        raise SourceError(
            f"{file.name} is one object that holds a list; set the reader option records to {lists[0]!r} "
            "to check that list, or name the file .jsonl to check the object"
        )
    if fields and not any(isinstance(each, str) for each in fields.values()):
        raise SourceError(
            f"{file.name} is one object of lists or objects, not a list of records; save it as one (in pandas, with "
            "orient='records'), set the reader option records, or name the file .jsonl to check the object"
        )


def _type(shape: Any, integer: str, depth: int = 0) -> str:
    """The type of a nested value. An object that is used as a map, or is nested very deep, stays JSON."""
    if isinstance(shape, str):
        return integer if shape in _INTEGERS else "VARCHAR" if shape == "NULL" else shape
    if depth >= DEEPEST:
        return "JSON"
    if isinstance(shape, list):
        return f"{_type(shape[0], integer, depth + 1)}[]"
    if not 0 < len(set(map(folded, filter(None, shape)))) == len(shape) <= MOST_FIELDS:
        return "JSON"
    return f"STRUCT({', '.join(f'{quoted(key)} {_type(each, integer, depth + 1)}' for key, each in shape.items())})"
