"""The reader options, which settle what a file leaves open."""

import codecs
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ByteSize, ConfigDict, Field, ValidationError

from dq_ledger.base.names import nearest_or_all
from dq_ledger.errors import SourceError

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
        """Those that also hold for the files that rules name: how text is spelt, but not how one file is laid out."""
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
