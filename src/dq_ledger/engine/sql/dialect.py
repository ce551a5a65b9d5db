"""What one engine can do, and how it spells it. The defaults are standard SQL."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum

from dq_ledger.rules.patterns import Flavor
from dq_ledger.rules.sql import Kind

MOST_WARNINGS = 65_535
"""An engine that has `warnings` is told to keep this many."""


class Cost(IntEnum):
    """The dearest thing that an expression does for each row."""

    PLAIN = 0
    LIST = 1
    PATTERN = 2


@dataclass(frozen=True)
class Hashing:
    """How one engine writes a row as a line of text and hashes it, to compare two tables."""

    hash: str
    """The first 60 bits of the MD5 of UTF-8 text, as an integer."""
    decimal: str
    """A decimal as text with no trailing zeros."""
    float: str
    """A double as text that reads back as the same double."""
    hex: str
    own_hash: str | None = None
    """A quicker hash, for two databases of this engine."""
    line: str = "{x}"
    exact_text: str = ".*"
    """A pattern for the other types whose text tells any two values apart."""


@dataclass(frozen=True, eq=False)
class Dialect:
    """One engine. Its templates are sent as they are written here; None means that it cannot."""

    name: str
    sqlglot: str = ""
    """sqlglot's name for it, which settles quoting, literals and standard functions."""
    aliases: tuple[str, ...] = ()
    """The connection types and URL schemes that mean it."""

    # Names and types
    fold: Callable[[str], str] | None = None
    """What it makes of a table name without quotes. None leaves such names without them."""
    quotes_paths: bool = False
    """One pair of quotes may hold all parts of a table's name."""
    hides_columns: bool = False
    """A table's name wins over that of a column, so a table that has a column of its name needs another."""
    quote: str | None = None
    """The quote to use for names in users' SQL, where a misspelt name in double quotes would pass as text."""
    describe: str | None = None
    """Each column's name and type, and optionally whether it has few values. None leaves the columns untyped."""
    tables: str | None = None
    """The tables' names, to suggest one for a misspelt name."""
    listing: str = "SELECT table_name FROM {database}INFORMATION_SCHEMA.TABLES WHERE table_schema = {schema}"
    """The names of one schema's tables and views."""
    current_schema: str = "CURRENT_SCHEMA()"
    kinds: Mapping[str, Kind] = field(default_factory=dict)
    """Types that mean something else here than elsewhere, by their first word."""
    read_as: Mapping[str, tuple[Kind, str]] = field(default_factory=dict)
    """Types whose values must be converted, which loses nothing, by their first word: to which kind, and how."""
    literals: Mapping[str, str] = field(default_factory=lambda: {"time": "CAST({x} AS TIME)"})
    """The families of `other` types that a rule may list values of, and how the text `{x}` becomes one."""
    loose: bool = False
    """A column may hold values of any type, whatever it declares."""

    # Users' SQL
    bare_columns: bool = False
    """Beside an aggregate, a column is no error but the value of any one row."""
    table_functions: str | None = None
    """A pattern for those that only read, where others write files or settings even in a read-only transaction."""

    # Values
    to_text: str = "CAST({x} AS VARCHAR(4000))"
    texts: Mapping[str, str] = field(default_factory=dict)
    """For the kinds, or the types by their first word, that `to_text` does not take."""
    unpadded: str | None = None
    """A CHAR(n) value without the spaces that fill it, where those would count."""
    exact: str = "{x}"
    """Text such that case and trailing spaces count."""
    text_end: str = ""
    """What `exact` appends, where comparisons would ignore trailing spaces."""
    join_key: str = "{x}"
    """Exact text such that a join or a window can go by all of it, whatever its length."""
    partition_keys: Mapping[Kind, str] = field(default_factory=dict)
    """For the kinds that a window cannot be partitioned by."""
    to_number: str = "{x} + 0"
    """Text as a number, or NULL. `{valid}` is whether it spells one."""
    number_kind: Kind = "decimal"
    to_decimal: str | None = None
    """The same without passing through a float, where `to_number` does."""
    to_moment: str = "CAST({x} AS TIMESTAMP)"
    """ISO 8601 text as a moment, or NULL. `{valid}` is whether it spells one."""
    moment: str = "{x}"
    """A date or timestamp such that it compares with any other."""
    utc: str | None = None
    """A timestamp that has a zone as one in UTC that has none. Without this, `begin` must set the session to UTC."""
    timestamp: str = "TIMESTAMP {x}"
    timestamptz: str | None = None
    """The literal to hold against a timestamp that has a zone. Without it, each value goes through `utc`."""
    text: str = "{x}"
    escape: tuple[str, str] | None = None
    """A pattern for what the engine would change in a literal that sqlglot wrote, and its replacement."""
    double: str = "CAST({x} AS DOUBLE PRECISION)"
    widen: str | None = None
    """A 32-bit float as the double that it shows, where its text does not give that."""
    length: str = "CHAR_LENGTH({x})"
    bytes: str | None = None
    """The size of UTF-8 text, where that is quicker than its length."""
    epoch: str | None = None
    """A moment in microseconds."""
    is_nan: Mapping[Kind, str] = field(default_factory=dict)
    is_json: str | None = None
    to_json: str | None = None
    """Text as JSON or an error, where `json_value` would take text that is not JSON for NULL."""
    json_value: str | None = None
    """The text at a `{path}` like `$."a"[0]`, or NULL for JSON's null.

    The same path is `"a"[0]` in `{bare}`, `$["a"][0]` in `{brackets}`, and a list in `{keys}`.
    """
    matches: str | None = None
    """Whether `{pattern}` is found in `{x}`. The pattern holds no flag, and case must count."""
    skips_empty: bool = False
    """`matches` starts at the first character, and so may find nothing in empty text."""
    contains: str | None = None
    """Whether `{text}` is in `{x}`, where that is quicker than a pattern of plain text."""
    is_blank: str | None = None
    """Whether text is empty or only white space, where a pattern would need a function that users lack."""
    starts_visibly: str | None = None
    """True only of text that starts with a visible character, where that is quicker than a pattern."""
    flavor: Flavor | None = field(default_factory=Flavor)
    """None if `matches` is a function of ours, which takes a pattern as it was written."""
    random: str | None = None
    """A new number from 0 to 1 for each row, where sqlglot's spelling of `RAND()` is not that."""
    md5: str = "MD5({x})"
    """The MD5 of text in hexadecimal. Only an engine that is `billed` needs it."""
    hashing: Hashing | None = None
    """Without it, the rows of a table are fetched to be compared with those on another connection."""

    # Aggregates
    count: str = "COUNT({x})"
    count_if: str = "COUNT(CASE WHEN {x} THEN 1 END)"
    sums: Mapping[str, str] = field(default_factory=dict)
    """Sums that would overflow or round as `SUM(x)`, by kind or by the type's first word."""
    stddev: str = "STDDEV_SAMP({x})"
    quantile: str | None = None
    """Exact and interpolated. Without it, window functions do the work."""
    nullable: str | None = None
    """A value such that its aggregate over no rows is NULL, where that would be the type's default."""
    aggregates_subqueries: bool = True
    """An aggregate may hold a subquery."""
    bitmap: str | None = None
    """The number of different integers among rows that agree on all but the last 6 bits."""

    # Plans
    width: int = 500
    """The most aggregates in one query."""
    size: int = 500_000
    """The most characters of aggregates in one query."""
    splits: bool = False
    """More scans can be quicker than one. Not so where scans are billed."""
    billed: bool = False
    """Each scan is paid for, so rules share them even where that makes one slower."""
    per_value: Cost = Cost.PATTERN
    """From this cost on, it pays to group a column that has few values, and to test each value once."""
    connections: int = 1
    """How many queries to run at once."""

    # Sessions
    begin: tuple[str, ...] = ()
    """Before each query: read only, and the server's own limit in `{seconds}` or `{milliseconds}` (0 for none)."""
    autocommit: bool | None = None
    """What the driver must be set to for `begin` to work. If True, `begin` opens the transaction, and we end it."""
    limit: str | None = None
    """Sets the server's own limit in `{seconds}` for a session, where not every login may."""
    warnings: tuple[str, Mapping[str, str]] | None = None
    """For an engine that gives a wrong value and only warns: what lists the warnings, and what each pattern means."""
    session_id: str | None = None
    kill: str | None = None
    """Stops the query of the session `{id}` from another connection, where the driver cannot."""
    declare: tuple[str, str] | None = None
    """Opens a cursor on the server for `{query}`, and fetches `{count}` rows from it."""


def in_full(text: str, group: str) -> str:
    """ISO 8601 text with a time, seconds, 6 decimals at most and a zone like +01:00. `group` starts a backreference."""
    steps = {"^(.{10})$": "@1T00:00", "^(.{16})($|[Z+-])": "@1:00@2", "([.][0-9]{6})[0-9]+": "@1"}
    steps |= {"(:.*[+-]..)$": "@1:00", "([+-]..)([0-9]{2})$": "@1:@2"}
    for pattern, replacement in steps.items():
        text = f"REGEXP_REPLACE({text}, '{pattern}', '{replacement.replace('@', group)}')"
    return f"REPLACE({text}, ' ', 'T')"


def zoned(text: str, group: str) -> str:
    """The text of `in_full` with a Z where it has no zone, so that the session's does not count."""
    return f"REGEXP_REPLACE({text}, '(T[0-9:.]*)$', '{group}1Z')"


UNCOLLATED_IN_FULL = in_full("COLLATE({x}, '')", r"\\")


def shortest(double: str, single: str, log: str = "LOG10") -> str:
    """A 32-bit float as the double with the fewest digits that it stands for, where its text has too few or many."""
    wide = f"CAST({{x}} AS {double})"
    tries = (f"ROUND({wide}, {digits - 1} - CAST(FLOOR({log}(ABS({wide}))) AS INTEGER))" for digits in (6, 7, 8))
    fitting = " ".join(f"WHEN CAST({each} AS {single}) = {{x}} THEN {each}" for each in tries)
    return f"CASE WHEN NOT ABS({wide}) BETWEEN 1e-20 AND 1e37 THEN {wide} {fitting} ELSE {wide} END"
