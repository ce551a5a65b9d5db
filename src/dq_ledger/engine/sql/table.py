"""A table: its name in SQL, and what its columns hold."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache

from sqlglot import exp
from sqlglot.errors import SqlglotError

from dq_ledger.engine.sql.dialect import Dialect
from dq_ledger.engine.sql.terms import identifier
from dq_ledger.errors import SourceError
from dq_ledger.rules.sql import Column, Kind

_PART = re.compile(r'\s*(?:"((?:[^"]|"")+)"|`((?:[^`]|``)+)`|\[([^\]]+)\]|([^."`\[\]\0]+?))\s*(?:\.(?=.)|\Z)')
_TYPE = exp.DType
_KINDS: dict[exp.DType, Kind] = {
    **dict.fromkeys(exp.DataType.INTEGER_TYPES, "integer"),
    **dict.fromkeys(exp.DataType.REAL_TYPES, "decimal"),
    **dict.fromkeys(exp.DataType.TEMPORAL_TYPES - {_TYPE.TIME, _TYPE.TIMETZ}, "timestamp"),
    **dict.fromkeys(exp.DataType.TEXT_TYPES | {_TYPE.BPCHAR}, "text"),
    **dict.fromkeys((_TYPE.TIMESTAMPTZ, _TYPE.TIMESTAMPLTZ), "timestamptz"),
    **dict.fromkeys((_TYPE.DOUBLE, _TYPE.UDOUBLE), "float"),
    **dict.fromkeys((_TYPE.JSON, _TYPE.JSONB, _TYPE.VARIANT), "json"),
    _TYPE.FLOAT: "float32",
    _TYPE.DATE: "date",
    _TYPE.BOOLEAN: "boolean",
    _TYPE.STRUCT: "struct",
}
_FAMILIES = {
    word: family
    for family, words in {
        "uuid": "uuid uniqueidentifier",
        "enum": "enum enum8 enum16 set",
        "time": "time time_ns",
        "timetz": "timetz",
        "interval": "interval",
        "ip": "inet cidr inet4 inet6 ipaddress ipv4 ipv6",
        "mac": "macaddr macaddr8",
        "bits": "bit varbit",
        "binary": "bytea blob tinyblob mediumblob longblob binary varbinary bytes",
        "xml": "xml",
    }.items()
    for word in words.split()
}


@dataclass(frozen=True)
class Table:
    """Something to select from. Equal tables share a plan."""

    dialect: Dialect
    relation: str
    """Its SQL in a FROM clause."""
    alias: str
    """The SQL name by which users' SQL may qualify its columns."""
    columns: tuple[Column, ...]
    repetitive: frozenset[str] = frozenset()
    """The columns known to have few different values for their rows."""
    small: bool = False
    """A scan costs less than planning another query."""
    order: str | None = None
    """A hidden column that numbers the rows, which settles which of two rows is the earlier."""
    origins: tuple[str, ...] = field(default=(), compare=False)
    """The path of each file that was listed, by the number that `order` has above its 40 lowest bits."""
    portable: str | None = None
    """What stands for `relation` in SQL that users run by themselves. It is recorded, so it holds no secret."""
    sparse: frozenset[str] = frozenset()
    """The integer columns known to have values that lie far apart, for which a bitmap does not pay."""

    def __hash__(self) -> int:
        return hash(self.relation)

    @cached_property
    def by_name(self) -> dict[str, Column]:
        """Its columns, by their exact names."""
        return {column.name: column for column in self.columns}

    @cached_property
    def visible(self) -> str:
        """The select list of its own columns, without the hidden ones."""
        return ", ".join(identifier(self.dialect, column.name) for column in self.columns)

    def for_users(self) -> "Table":
        """The table as users can select from it by themselves."""
        return replace(self, relation=self.portable) if self.portable else self

    @property
    def hides(self) -> bool:
        """Whether `*` would select hidden columns."""
        return bool(self.order) or any(column.text or column.plain for column in self.columns)


def named(columns: Sequence[Column], name: str) -> Column | None:
    """The column of that name, or the only one that differs from it by case."""
    near = [column for column in columns if column.name.lower() == name.lower()]
    return near[0] if len(near) == 1 else next((column for column in near if column.name == name), None)


def name_parts(dialect: Dialect, name: str) -> list[tuple[str, str]]:
    """Each part of a table's name, as the engine stores it and as SQL. Any engine's quotes will do."""
    found = list(_PART.finditer(name))
    if not found or "".join(part[0] for part in found) != name:
        raise SourceError(f'{name!r} is no table name; write it like orders, shop.orders or "My Shop"."orders"')
    parts = []
    for double, back, square, bare in (part.groups("") for part in found):
        text = double.replace('""', '"') or back.replace("``", "`") or square or bare
        if dialect.quotes_paths:
            parts += [(each, identifier(dialect, each)) for each in text.split(".")]
        elif bare.isidentifier() and dialect.fold is None:
            parts.append((text, text))
        else:
            text = dialect.fold(text) if dialect.fold and bare.isidentifier() else text
            parts.append((text, identifier(dialect, text)))
    return parts


@lru_cache(maxsize=4096)
def column_of(dialect: Dialect, name: str, type_name: str) -> Column:
    """A column, from its type as the engine names it."""
    column = _column_of(dialect, name, type_name)
    if column.kind != "other":
        return column
    word = "timetz" if re.fullmatch(r"(?i)time\b.* with time zone", type_name) else column.type_word
    return replace(column, family=_FAMILIES.get(word))


def _column_of(dialect: Dialect, name: str, type_name: str) -> Column:
    if type_name.endswith("]") and not dialect.loose:
        return Column(name, "other", type_name, (column_of(dialect, "", type_name.rpartition("[")[0]),))
    if type_name.strip('"') == "NULL":  # DuckDB's type for what holds nothing but NULL, which will do as any.
        return Column(name, "any", "", void=True)
    first_word = re.split(r"[ (]", type_name.lower())[0]
    if first_word in dialect.kinds:
        return Column(name, dialect.kinds[first_word], type_name)
    try:
        parsed = exp.DataType.build(re.sub(r"(?i) (zerofill|collate .*)$", "", type_name), dialect=dialect.sqlglot)
    except (SqlglotError, ValueError):
        return Column(name, "any" if dialect.loose or not type_name else "other", type_name)
    kind = _KINDS.get(parsed.this, "any" if dialect.loose else "other")
    members = [each for each in parsed.expressions if kind == "struct" and isinstance(each, exp.ColumnDef)]
    fields = tuple(column_of(dialect, each.name, each.args["kind"].sql(dialect.sqlglot)) for each in members)
    if parsed.this == _TYPE.ARRAY and parsed.expressions:
        fields = (column_of(dialect, "", parsed.expressions[0].sql(dialect.sqlglot)),)
    return Column(name, "integer" if dialect.loose and kind == "boolean" else kind, type_name, fields)
