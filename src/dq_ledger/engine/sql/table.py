"""A table, the types of its columns, and the SELECT statements over some of its rows."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache

from sqlglot import exp
from sqlglot.errors import SqlglotError

from dq_ledger.engine.sql.dialect import Dialect
from dq_ledger.engine.sql.ranks import ranked
from dq_ledger.engine.sql.terms import TRUE, Term, identifier, joined
from dq_ledger.engine.sql.user_sql import parse_user_sql
from dq_ledger.errors import SourceError
from dq_ledger.rules.sql import CheckError, Column, Kind

# Unlike sqlglot, this takes any engine's quotes, and names with spaces or reserved words that have none.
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


def find_column(columns: Sequence[Column], name: str) -> Column | None:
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


def select(
    dialect: Dialect,
    values: Iterable[str],
    source: str,
    where: Term = TRUE,
    group: Sequence[str] = (),
    having: Term = TRUE,
) -> str:
    """One SELECT, from pieces that are in the dialect already."""
    tree = exp.Select(expressions=[exp.Var(this=value) for value in values], from_=exp.From(this=exp.Var(this=source)))
    if where != TRUE:
        tree.set("where", exp.Where(this=exp.Var(this=where.sql)))
    if group:
        tree.set("group", exp.Group(expressions=[exp.Var(this=key) for key in group]))
    if having != TRUE:
        tree.set("having", exp.Having(this=exp.Var(this=having.sql)))
    return tree.sql(dialect.sqlglot, copy=False)


def derived(query: str, alias: str = "dq_rows") -> str:
    """A query, for a FROM clause. Not every engine takes AS there."""
    return f"({query}) {alias}"


def first_rows(dialect: Dialect, query: str, count: int) -> str:
    """At most `count` of a query's rows."""
    tree = exp.Select(expressions=[exp.Star()], from_=exp.From(this=exp.Var(this=derived(query))))
    return tree.limit(count, copy=False).sql(dialect.sqlglot, copy=False)


def each_set(count: int) -> str:
    """A join that repeats each row, numbered in `dq_set`, so that one scan can be grouped in several ways."""
    numbers = " UNION ALL ".join(f"SELECT {number} AS dq_set" for number in range(count))
    return f"CROSS JOIN {derived(numbers, 'dq_sets')}"


@dataclass(frozen=True)
class Layer:
    """Columns to add to each row, by expressions or by a join that never adds or drops a row."""

    columns: tuple[str, ...] = ()
    join: str = ""
    values: tuple[str, str] | None = None
    """A name and an expression on the table, if the columns are aggregates over that one's different values."""


@dataclass(frozen=True)
class Rows:
    """Some rows of a table."""

    table: Table
    where: Term = TRUE
    layers: tuple[Layer, ...] = ()
    conn_id: str | None = None
    """The connection that has the table, if it is not the source."""

    def filtered(self, where: Term) -> "Rows":
        """Those for which this is true too."""
        return self if where is TRUE else replace(self, where=joined("AND", [self.where, where]))

    def select(self, values: Iterable[str], where: Term = TRUE, group: Sequence[str] = ()) -> str:
        """A query over the rows. Its own `where` may use the layers' columns."""
        table, source, inner = self.table, self.table.relation, self.where
        layers = [layer for layer in self.layers if not layer.values]
        if len(layers) < len(self.layers):
            layers.insert(0, Layer(join=f"CROSS JOIN {derived(self._of_values(), 'dq_values')}"))
        if layers and layers[0].join and inner is not TRUE:  # Unqualified, `where` must see one table.
            source, inner = derived(select(table.dialect, ["*"], source, inner), table.alias), TRUE
        for layer in layers:
            query = select(table.dialect, ["*", *layer.columns], f"{source} {layer.join}".rstrip(), inner)
            source, inner = derived(query, table.alias), TRUE
        return select(table.dialect, values, source, joined("AND", [inner, where]), group)

    def _of_values(self) -> str:
        """One row with the columns of all layers that have `values`, from one scan. `ranked` says what they may use."""
        dialect, values = self.table.dialect, dict(layer.values for layer in self.layers if layer.values)
        apart = [f"CASE WHEN dq_set = {n} THEN {sql} END AS {name}" for n, (name, sql) in enumerate(values.items())]
        rows = replace(self, layers=(Layer(join=each_set(len(values))),)).select(["dq_set", *apart])
        keys, present = ["dq_set", *values], joined("OR", [Term(f"{name} IS NOT NULL") for name in values])
        counts = select(dialect, [*keys, "COUNT(*) AS dq_n"], derived(rows), present, keys)
        placed = ranked(dialect, counts, ["dq_set"], list(values))
        return select(
            dialect, [each for layer in self.layers if layer.values for each in layer.columns], derived(placed)
        )

    def written(self, sql: str, *, query: bool = False) -> Term:
        """A user's expression or query, in which `{table}` stands for these rows."""
        table, parsed = self.table, parse_user_sql(self.table.dialect, sql, query=query)
        for column in table.columns if parsed.ordered else ():
            if column.doubt and column.name.lower() in parsed.ordered:
                raise CheckError(column.doubt)
            if column.mixed and column.name.lower() in parsed.ordered:
                problem = f"column {column.name!r} is text, since not all of its cells are plain numbers or dates"
                raise CheckError(f"{problem}; use the check between or compare, or cast it in the SQL")
        if name := next((name for name in parsed.shadows if name == table.relation.strip('"`[]').lower()), None):
            raise CheckError(f"WITH {name} hides the table that {{table}} stands for; give it another name")
        text = parsed.pieces[0]
        if parsed.uses:
            rows = self.select([table.visible if table.hides else "*"])
            spelt = {"table": derived(rows, table.alias), "aliased": f"({rows})", "qualifier": table.alias}
            text += "".join(spelt[use] + piece for use, piece in zip(parsed.uses, parsed.pieces[1:], strict=True))
        return Term(text, atomic=False, written=True)

    def where_written(self, sql: str | None) -> "Rows":
        """Those for which a user's predicate, if there is one, is true."""
        return self.filtered(self.written(sql)) if sql and sql.strip() else self
