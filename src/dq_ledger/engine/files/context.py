"""What the reader of each format works with: the user's options, a DuckDB connection and a private folder."""

import codecs
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal
from uuid import uuid4

import duckdb
from pydantic import AfterValidator, BaseModel, BeforeValidator, ByteSize, ConfigDict, Field, ValidationError

from dq_ledger.base.names import nearest_or_all
from dq_ledger.engine.sql.dialects import LOCAL
from dq_ledger.engine.sql.table import Table, column_of
from dq_ledger.engine.sql.terms import fill, identifier
from dq_ledger.errors import SourceError
from dq_ledger.rules.sql import Column

_SPELT = {"tab": "\t", "\\t": "\t", "space": " ", "none": ""}
_OF_ONE_FILE = {"format", "delimiter", "skip", "skip_footer", "units_row", "columns", "sheet", "records"}


def _codec(name: str) -> str:
    try:
        "".encode(name)
        return codecs.lookup(name).name
    except LookupError:
        raise ValueError("Python knows no such encoding; try cp1252, latin-1 or utf-16") from None


def _listed(value: object) -> object:
    return [each.strip() for each in value.split(",") if each] if isinstance(value, str) else value


Character = Annotated[str, Field(max_length=1), BeforeValidator(lambda value: _SPELT.get(str(value), value))]
Words = Annotated[tuple[str, ...], BeforeValidator(_listed)]


class ReaderOptions(BaseModel):
    """What `reader=` and `--reader` take. docs/files.md says what each means."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True, defer_build=True)

    format: str | None = None
    encoding: Annotated[str, AfterValidator(_codec)] | None = None
    delimiter: Annotated[Character, Field(pattern='^[^\r\n"]$')] | None = None
    quote: Character = '"'
    escape: Character = ""
    skip: Annotated[int, Field(ge=0, le=10_000)] | None = None
    skip_footer: Annotated[int, Field(ge=0)] | None = None
    units_row: bool | None = None
    columns: Words = ()
    empty_rows: Literal["keep", "skip"] | None = None
    short_rows: Literal["error", "pad"] = "error"
    trim: bool = False
    decimal: Literal[".", ","] | None = None
    date_format: Annotated[str, Field(pattern="%")] | None = None
    null_values: Words | None = None
    text: Words = ()
    sheet: str | None = None
    records: str | None = None
    memory_limit: Annotated[ByteSize, Field(ge=100_000_000)] | None = None

    def for_related(self) -> "ReaderOptions":
        """The options that also apply to other files that rules name: those of spelling, but not those of layout."""
        return ReaderOptions.model_validate(self.model_dump(exclude=_OF_ONE_FILE, exclude_unset=True))


def reader_options(given: Mapping[str, Any] | None) -> ReaderOptions:
    """The options as a user gave them, as values or as text. Raises `SourceError`."""
    try:
        return ReaderOptions.model_validate(given or {})
    except ValidationError as error:
        fault = error.errors()[0]
    if not fault["loc"]:
        raise SourceError("reader must be a dict, like {'encoding': 'cp1252'}")
    key = fault["loc"][0]
    if fault["type"] == "extra_forbidden":
        raise SourceError(
            f"there is no reader option {key!r}; {nearest_or_all(key, ReaderOptions.model_fields, 'options')}"
        )
    hint = "give a size of 100MB or more" if key == "memory_limit" else fault["msg"].removeprefix("Value error, ")
    raise SourceError(f"reader option {key} is wrong: {hint}")


MOST_COLUMNS = 5_000
DEEPEST, MOST_FIELDS = 16, 200
"""A nested value that is deeper or wider than this is kept as JSON. Rules can still reach into it by a path."""
SMALL_ROWS = 100_000


@dataclass(frozen=True)
class ReadContext:
    """A DuckDB connection that may still open files, a private temporary folder, and the reader options."""

    connection: duckdb.DuckDBPyConnection
    folder: Path
    options: ReaderOptions
    tick: Callable[[], None]
    """Raises if the work was cancelled or took too long. Loops in Python call it."""
    left_out: Counter[str] = field(default_factory=Counter)
    """How many rows were left out as no data, by where they lie, such as "above the header"."""

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        """Run a statement."""
        self.tick()
        return self.connection.execute(query).fetchall()

    def new_file(self) -> Path:
        """A free name in the folder."""
        return self.folder / uuid4().hex


def sql(template: str, **parts: object) -> str:
    """DuckDB SQL, in which each `{name}` is replaced by that value or list as a literal."""
    return fill(LOCAL, template, "other", parts).sql


def quoted(name: str) -> str:
    """A name in quotes."""
    return identifier(LOCAL, name)


def describe(connection: duckdb.DuckDBPyConnection, relation: str) -> tuple[Column, ...]:
    """The columns of a relation."""
    found = connection.execute(f"DESCRIBE FROM {relation}").fetchall()
    return tuple(column_of(LOCAL, name, kind) for name, kind, *_ in found)


def without_columns(name: str, rows: int) -> Table:
    """The table of an empty file or list."""
    if rows:
        raise SourceError("the rows have no columns: each of them is empty")
    return Table(LOCAL, f"(SELECT 1 WHERE false) {name}", name, (), small=True)


def folded(name: str) -> bytes:
    """The name as DuckDB compares it, with the case of ASCII letters ignored."""
    return name.encode(errors="replace").lower()


def require_usable(names: Sequence[str], owner: str, advice: str = "rename one") -> None:
    """Refuse too many columns, and names that DuckDB would take for the same, since it would check the wrong one."""
    if len(names) > MOST_COLUMNS:
        raise SourceError(f"{owner} has {len(names):,} columns, and the limit is {MOST_COLUMNS:,}")
    first: dict[bytes, int] = {}
    for number, name in enumerate(names, 1):
        if (other := first.setdefault(folded(name), number)) != number:
            raise SourceError(f"columns {other} and {number} of {owner} have the same name, apart from case; {advice}")


def may_read(words: frozenset[str] | None, column: str) -> bool:
    """Whether rules that are made of these words may read the column. None stands for rules that may read any."""
    return words is None or not column.isprintable() or words.issuperset(re.findall(r"\w+", column.lower()))


def order_name(names: Sequence[str]) -> str:
    """A name for the hidden column that numbers the rows."""
    taken, name = set(map(folded, names)), "dq_row"
    while folded(name) in taken:
        name += "_"
    return name
