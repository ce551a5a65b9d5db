"""Expressions on one row: columns, paths, conversions and patterns, with one meaning on every engine."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

from sqlglot import exp

from dq_ledger.base.names import nearest_or_all, suggestion
from dq_ledger.engine.sql.dialect import Cost
from dq_ledger.engine.sql.table import Rows, find_column
from dq_ledger.engine.sql.terms import FALSE, Term, fill, following, identifier, joined, standard
from dq_ledger.rules import formats, patterns
from dq_ledger.rules.sql import MOMENTS, NO_HEADER, NUMBERS, CheckError, Column, Kind, family_of, wrong_type
from dq_ledger.rules.values import NUMBER

_STEP = re.compile(r"\.([^.\[]+)|\[([0-9]+)\]")
_NAME = re.compile(r"[A-Za-z_]+[0-9]{0,2}")
_PLAIN_TEXT = re.compile(r"[^\\.^$*+?()\[\]{}|]+")
PADDED = re.compile(r"(?i)n?char(acter)?(\([0-9]+\))?")
_FEATURES = {
    "matches": "regular expressions",
    "epoch": "arithmetic on times",
    "is_json": "a test for JSON",
    "json_value": "paths into JSON",
}
_TIME = r"-?[0-9]{1,3}:[0-5][0-9](:[0-5][0-9]([.][0-9]+)?)?"
# What an engine would misread in silence, or read by its session's zone, is refused.
_SPELLINGS = {
    "time": (_TIME, "08:30:00"),
    "timetz": (_TIME + "[+-][0-9:]+", "08:30:00+01"),
    "interval": (r".*[:A-Za-z].*", "90 minutes"),
    "ip": (r"([0-9]+([.][0-9]+){3}|[0-9A-Fa-f]*:[0-9A-Fa-f:.]+)(/[0-9]+)?", "10.0.0.1"),
    "bits": ("[01]+", "101"),
}
_translate = lru_cache(maxsize=1024)(patterns.translate)


def _may_spell(term: Term) -> bool:
    """Whether it can be a number or a moment, or text that spells one."""
    return term.kind not in ("struct", "other") or family_of(term) == "enum"


class Expressions:
    """Builds terms on some rows. `dq_ledger.rules.sql.Sql` says what each method means."""

    def __init__(self, rows: Rows) -> None:
        self.scope = rows
        self.table = rows.table
        self.dialect = rows.table.dialect
        self.paths: dict[str, tuple[Term, Term]] = {}
        """For each path to a key in JSON: whether a row has a document, and whether that may have the key."""

    @property
    def columns(self) -> Sequence[Column]:
        return self.table.columns

    def __call__(self, template: str, kind: Kind = "boolean", /, **parts: object) -> Term:
        return fill(self.dialect, standard(self.dialect, template), kind, parts)

    def in_dialect(self, template: str, kind: Kind, /, **parts: object) -> Term:
        """A template that is in the dialect already."""
        return fill(self.dialect, template, kind, parts)

    def native(self, feature: str, kind: Kind, /, **parts: object) -> Term:
        template, value = getattr(self.dialect, feature), parts["x"]
        if template is None:
            raise CheckError(f"this check needs {_FEATURES[feature]}, which {self.dialect.name} lacks; use expression")
        if feature == "is_nan" and isinstance(value, Term):
            return self.in_dialect(template[value.kind], kind, **parts) if value.kind in template else FALSE
        return self.in_dialect(template, kind, **parts)

    def all(self, terms: Sequence[Term]) -> Term:
        return joined("AND", list(terms))

    def any(self, terms: Sequence[Term]) -> Term:
        return joined("OR", list(terms))

    def find(self, name: str) -> Column | None:
        return self.table.by_name.get(name) or find_column(self.columns, name)

    def column(self, name: str) -> Term:
        term = self._value(name)
        if self.dialect.unpadded and term.column and PADDED.fullmatch(term.column.type):
            term = replace(self.in_dialect(self.dialect.unpadded, "text", x=term), column=term.column)
        if term.column and term.column.type_word in self.dialect.read_as:
            kind, template = self.dialect.read_as[term.column.type_word]
            term = replace(self.in_dialect(template, kind, x=term), column=term.column)
        return replace(term, follows_null=True)

    def _value(self, name: str) -> Term:
        if column := self.find(name):
            return self._stored(column.name, column.kind, column)
        for cut in reversed([match.start() for match in re.finditer(r"[.\[]", name)]):
            if (column := self.find(name[:cut])) and not _STEP.sub("", name[cut:]):
                return self._inside(self._value(column.name), _STEP.findall(name[cut:]), name)
        hint = nearest_or_all(name, self.table.by_name, "columns")
        if any(column.unconfirmed for column in self.columns) and not hint.endswith("?"):
            hint = NO_HEADER
        raise CheckError(f"there is no column {name!r}; {hint}")

    def _stored(self, name: str, kind: Kind, column: Column | None = None) -> Term:
        return Term(identifier(self.dialect, name), kind, column=column, reads=frozenset([name]))

    def _inside(self, term: Term, steps: list[tuple[str, str]], name: str) -> Term:
        while steps and term.column and (term.column.fields or term.column.void):
            if term.column.void:  # With no value at all, nothing tells which keys it would have.
                return self.in_dialect(self.dialect.to_text, "text", x=None)
            fields, (key, index) = term.column.fields, steps.pop(0)
            if index and fields and term.kind != "struct":
                field, at = fields[0], [exp.Literal.number(int(index))]
                sql = exp.Bracket(this=exp.Var(this=term.sql), expressions=at, offset=0, safe=True)
                term = replace(term, sql=sql.sql(self.dialect.sqlglot), kind=field.kind, column=field)
            elif key and (member := find_column(fields, key)):
                path = f"{term.sql}.{identifier(self.dialect, member.name)}"
                term = replace(term, sql=path, kind=member.kind, column=member)
            else:
                # Keys may be data, such as addresses or ids, so only one that looks like a name is shown.
                near = suggestion(key, (each.name for each in fields if _NAME.fullmatch(each.name)))
                raise CheckError(f"{name!r} has no {f'field {key!r}{near}' if key else f'item {index}'}")
        if not steps:
            return term
        if term.kind not in ("json", "text", "any"):
            raise CheckError(f"there is no column {name!r}, and a path leads only into a struct, a list or JSON")
        document = term
        if (parses := term.kind != "json") and self.dialect.to_json:
            term = self.in_dialect(self.dialect.to_json, "json", x=term)
        quoted = [(json.dumps(key, ensure_ascii=False), index) for key, index in steps]
        path = "$" + "".join(f"[{index}]" if index else f".{key}" for key, index in quoted)
        brackets = "$" + "".join(f"[{index or key}]" for key, index in quoted)
        keys = [key or index for key, index in steps]
        value = self.native(
            "json_value", "text", x=term, path=path, bare=path.lstrip("$."), brackets=brackets, keys=keys
        )
        value = replace(value, written=True) if parses else value
        if last := next((key for key, _ in reversed(steps) if key), None):
            # The text tells a key whose value is null from one that is absent.
            has_key = "POSITION({key} IN {text}) > 0 OR {x} IS NOT NULL"
            found = self(has_key, key=json.dumps(last, ensure_ascii=False), text=self.text(document), x=value)
            self.paths[name] = self("{x} IS NOT NULL", x=document), found
        return value

    def text(self, term: Term) -> Term:
        if term.column and term.column.text:
            return following(self._stored(term.column.text, "text"), term)
        if term.column and term.column.whole:
            term = self("CAST({x} AS BIGINT)", "integer", x=term)
        if term.kind == "text" and not self.dialect.loose:
            return term
        template = self._template(self.dialect.texts, term, self.dialect.to_text)
        value = self.moment(term, utc=True) if term.kind == "timestamptz" and self.dialect.utc else term
        return following(self.in_dialect(template, "text", x=value), term)

    def _template(self, templates: Mapping[str, str], term: Term, default: str) -> str:
        """The template for the term's own type, or else for its kind."""
        own = templates.get(term.column.type_word) if term.column else None
        return own or templates.get(term.kind, default)

    def spelling(self, term: Term) -> Term:
        if term.kind == "struct" or (term.kind == "other" and family_of(term) in (None, "binary")):
            raise wrong_type(term, "text")
        return self.text(term)

    def typed(self, term: Term, text: str) -> Term:
        family = family_of(term) or ""
        if family not in self.dialect.literals:
            raise wrong_type(term, "a type whose values can be listed")
        pattern, example = _SPELLINGS.get(family, ("(?s).*", ""))
        if not re.fullmatch(pattern, text):
            raise CheckError(f"{text!r} is no value of the column's type; write it like '{example}'")
        return self.in_dialect(self.dialect.literals[family], "other", x=text)

    def length(self, term: Term) -> Term:
        """The number of characters of the value's text."""
        return self.in_dialect(self.dialect.length, "integer", x=self.text(term))

    def double(self, term: Term) -> Term:
        """A number as a 64-bit float."""
        return self.in_dialect(self.dialect.double, "float", x=term)

    def plain(self, term: Term) -> Term:
        if term.column and term.column.doubt:
            raise CheckError(term.column.doubt)
        return self._stored(term.column.plain, "text") if term.column and term.column.plain else self.text(term)

    def key(self, term: Term) -> Term:
        if term.kind == "timestamptz" and self.dialect.utc:  # Local times repeat when the clocks go back.
            return following(self.moment(term), term)
        if term.kind not in ("text", "any", "json"):
            return term
        text = self.text(term) if term.kind == "json" else term
        return following(self.in_dialect(self.dialect.exact, "text", x=text), term)

    def key_of(self, text: str) -> object:
        return text + self.dialect.text_end

    def number(self, term: Term, *, exact: bool = False) -> Term:
        if term.kind in MOMENTS or not _may_spell(term):
            raise wrong_type(term, "numbers")
        if term.kind == "boolean":
            return self("CASE WHEN {x} THEN 1 WHEN NOT {x} THEN 0 END", "integer", x=term)
        if term.kind == "float32" and self.dialect.widen:
            return self.in_dialect(self.dialect.widen, "float", x=term)
        if term.kind == "float32":  # By way of text, 0.1 stays 0.1.
            return self.double(self.text(term))
        if term.kind in NUMBERS and not self.dialect.loose:
            return term
        template, kind = self.dialect.to_number, term.kind if term.kind in NUMBERS else self.dialect.number_kind
        if exact and self.dialect.to_decimal:
            template, kind = self.dialect.to_decimal, "decimal"
        return self._converted(term, template, kind, f"^ *{NUMBER} *$")

    def moment(self, term: Term, *, utc: bool = False) -> Term:
        if term.kind in NUMBERS or term.kind == "boolean" or not _may_spell(term):
            raise wrong_type(term, "dates or timestamps")
        if term.kind == "timestamptz" and self.dialect.utc and (utc or not self.dialect.timestamptz):
            return self.in_dialect(self.dialect.utc, "timestamp", x=term)
        if term.kind in MOMENTS and not self.dialect.loose:
            return self.in_dialect(self.dialect.moment, term.kind, x=term)
        parsed = self._converted(term, self.dialect.to_moment, "timestamp", formats.MOMENT)
        kind = term.kind if term.kind == "date" else "timestamp"
        return replace(self.in_dialect(self.dialect.moment, kind, x=parsed), converted=True)

    def _converted(self, term: Term, template: str, kind: Kind, pattern: str) -> Term:
        source = term if term.kind == "any" or self.dialect.loose else self.plain(term)
        valid = self.matches(source, pattern) if "{valid}" in template else None
        return replace(self.in_dialect(template, kind, x=source, valid=valid), converted=True)

    def matches(self, term: Term, pattern: str) -> Term:
        if self.dialect.is_blank and pattern == formats.BLANK:
            return self.in_dialect(self.dialect.is_blank, "boolean", x=self.text(term))
        if self.dialect.contains and _PLAIN_TEXT.fullmatch(pattern):
            found = self.in_dialect(self.dialect.contains, "boolean", x=self.text(term), text=pattern)
            return following(replace(found, cost=Cost.LIST), term)
        spelt = _translate(pattern, self.dialect.flavor) if self.dialect.flavor else pattern
        found = self.native("matches", "boolean", x=self.text(term), pattern=spelt)
        if self.dialect.skips_empty and re.search(_translate(pattern, patterns.PYTHON), ""):
            found = self("{length} = 0 OR {found}", length=self.length(term), found=found)
        if self.dialect.starts_visibly and pattern == formats.BLANK:
            visible = self.in_dialect(self.dialect.starts_visibly, "boolean", x=self.text(term))
            found = self("CASE WHEN {visible} THEN FALSE ELSE {found} END", visible=visible, found=found)
            return replace(found, cost=Cost.LIST)
        return following(replace(found, cost=Cost.PATTERN), term)

    def length_outside(self, term: Term, least: int, greatest: int | None) -> Term:
        text, length, sides = self.spelling(term), self.length(term), []
        # A character has 1 to 4 bytes, so the size settles most rows without reading them.
        size = self.in_dialect(self.dialect.bytes, "integer", x=text) if self.dialect.bytes else None
        for sign, bound, in_bytes in (("<", least, 4 * least - 3), (">", greatest, greatest)):
            if bound is not None and (bound or sign == ">"):
                outside = f"{{length}} {sign} {{bound}}"
                if size:  # DuckDB would work out both sides of an AND.
                    outside = f"CASE WHEN NOT {{size}} {sign} {{bytes}} THEN FALSE ELSE {outside} END"
                sides.append(following(self(outside, length=length, bound=bound, size=size, bytes=in_bytes), term))
        return self.any(sides)
