"""Read a rule file: with its line numbers, within limits, and with each value as it was typed.

PyYAML parses, and this builds the values from its events. ruamel.yaml knows line numbers too, but it took over 4 times
as long to import and 25 times as long to load 500 rules, which each task would pay. It also reads 010 as 10.
"""

import json
import re
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Any

import yaml

from dq_ledger.base.text import brief
from dq_ledger.errors import RuleError

MAX_BYTES = 5_000_000
MAX_DEPTH = 32
MAX_VALUES = 1_000_000
"""Counted with every alias written out, in a file and those that it includes."""

_WORDS = {"true": True, "false": False} | dict.fromkeys(("", "~", "null", "Null", "NULL"))
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,99}")
_DECIMAL = re.compile(r"-?(0|[1-9][0-9]{0,99})\.[0-9]{1,100}")
_HINTS = {
    "escape": "put a pattern or a path in single quotes, where a backslash is just a backslash",
    "cannot start any token": "quote a value that starts with a symbol",
    "mapping values are not allowed": "check the indentation, and quote a value that holds a colon",
}
_SIGNS = {
    "\u00a0".encode(): "the file has no-break spaces, as text that was pasted does; make them plain spaces",
    b"```": "remove the ``` lines around the rules",
    b"\n\t": "indent with spaces, not tabs",
}
_DATA = re.compile(r"(?i)\.([ctp]sv|parquet|pq|jsonl|ndjson|xls[xm]|db|sqlite3?|duckdb|gz|bz2|xz|zst|zip)$")
_SURROGATES = re.compile(rb"\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}", re.IGNORECASE)


class Lines(dict[str, Any]):
    """A mapping that knows the line of each of its keys."""

    __slots__ = ("line", "lines")

    def __init__(self, line: int) -> None:
        self.line = line
        self.lines: dict[str, int] = {}


@dataclass
class ValueCount:
    """How many values the files of one ruleset have held so far."""

    values: int = 0


def line_of(value: object, keys: tuple[str | int, ...]) -> int | None:
    """The line of the deepest of these keys that the file has."""
    line = value.line if isinstance(value, Lines) else None
    for key in keys:
        if not isinstance(value, Lines) or key not in value:
            break
        line, value = value.lines[str(key)], value[str(key)]
    return line


def read_yaml(path: Path, counted: ValueCount | None = None) -> Any:
    """The file's one document."""
    if _DATA.search(path.name):
        raise RuleError(f"{path.name} is data, not a rule file; give the rule file first, and then the data")
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise RuleError(f"{path}: the rule file cannot be read: {error.strerror}") from None
    if len(content) > MAX_BYTES:
        raise RuleError(f"{path}: a rule file may have {MAX_BYTES:,} bytes; split it, and use include")
    if path.suffix.lower() == ".json":  # JSON is valid YAML, except for an emoji escaped as a surrogate pair.
        content = _SURROGATES.sub(
            lambda pair: json.loads(b'"%b"' % pair[0]).encode() if pair[0][2:] else pair[0], content
        )
    try:
        events = yaml.parse(content, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        return _Reader(path, events, counted or ValueCount()).document()
    except yaml.reader.ReaderError as error:
        line = content.count(b"\n", 0, error.position) + 1
        raise RuleError(f"{path}:{line}: this is not UTF-8 text ({error.reason}); save the file as UTF-8") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        near = b"\n".join([b"", *content.splitlines()[max(line - 2, 0) : line]])
        hints = [hint for sign, hint in _SIGNS.items() if sign in near]
        hints += [hint for sign, hint in _HINTS.items() if sign in str(error.problem)]
        hint = next(iter(hints), "check the indentation, and quote a value that holds any of { } [ ] , : #")
        raise RuleError(f"{path}:{line}: this is not valid YAML: {error.problem}; {hint}") from None


def read_value(text: str, name: str) -> Any:
    """One value, read as it would be in a rule file. Messages call it `name`."""
    try:
        return _Reader(Path(name), yaml.parse(text)).document()
    except yaml.YAMLError:
        raise RuleError(f"{name} is not valid YAML; write it like 500, [a, b] or {{leq_to: 0.1}}") from None


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _scalar(event: Any) -> object:
    """A number or truth value only where that loses nothing of the text: 010, NO and 1e3 stay text."""
    text = event.value
    if event.style or event.tag:
        return text
    if _INTEGER.fullmatch(text):
        return int(text)
    return Decimal(text) if _DECIMAL.fullmatch(text) else _WORDS.get(text, text)


@dataclass
class _Reader:
    path: Path
    events: Any
    counted: ValueCount = field(default_factory=ValueCount)
    anchors: dict[str, tuple[Any, int, int]] = field(default_factory=dict)
    deepest: int = 0

    def document(self) -> Any:
        found = None
        try:
            for event in self.events:
                if isinstance(event, yaml.NodeEvent) and (value := self._value(event, 0)) is not None:
                    if found is not None:
                        raise self._error(event, "a rule file holds one ruleset; remove the --- or use include")
                    found = value
        except RuleError:
            raise
        except (ValueError, OverflowError):  # PyYAML lets these through.
            raise RuleError(f"{self.path}: an escape stands for no character; put its value in single quotes") from None
        return found

    def _error(self, event: Any, message: str) -> RuleError:
        return RuleError(f"{self.path}:{_line(event)}: {message}")

    def _grow(self, event: Any, size: int, depth: int) -> None:
        self.counted.values, self.deepest = self.counted.values + size, max(self.deepest, depth)
        if depth > MAX_DEPTH:
            raise self._error(event, f"a rule file may nest {MAX_DEPTH} levels deep; is a bracket left open?")
        if self.counted.values > MAX_VALUES:
            raise self._error(
                event,
                f"a rule file and its includes may hold {MAX_VALUES:,} values, counting each use of an alias; "
                "split the ruleset, or keep long lists in a table and check them with references",
            )

    def _value(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise self._error(
                    event, f"no anchor &{event.anchor:.80} ends before this; quote a value that starts with *"
                )
            value, size, height = self.anchors[event.anchor]
            self._grow(event, size, depth + height)
            return value
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise self._error(event, f"YAML tags ({event.tag:.80}) mean nothing here; quote a value that starts with !")
        size, deepest, self.deepest = self.counted.values, self.deepest, depth
        # Long text counts as several values. Otherwise a few aliases of it could expand to gigabytes.
        self._grow(event, 1 + len(getattr(event, "value", "")) // 50, depth)
        if isinstance(event, yaml.ScalarEvent):
            value = _scalar(event)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(item, depth + 1) for item in iter(self._next, None)]
        else:
            value = self._mapping(event, depth)
        if event.anchor:
            self.anchors[event.anchor] = (value, self.counted.values - size, self.deepest - depth)
        self.deepest = max(self.deepest, deepest)
        return value

    def _next(self) -> Any:
        event = next(self.events)
        return None if isinstance(event, yaml.CollectionEndEvent) else event

    def _mapping(self, start: Any, depth: int) -> Lines:
        mapping, merged = Lines(_line(start)), []
        for event in iter(self._next, None):
            if not isinstance(event, yaml.ScalarEvent):
                raise self._error(event, "a key must be text; quote a value that starts with {{")
            key, value = event.value, self._value(next(self.events), depth + 1)
            if key == "<<":
                merged += value if isinstance(value, list) else [value]
            elif key in mapping:
                raise self._error(event, f"the key {brief(key)} is also on line {mapping.lines[key]}; keep one")
            else:
                mapping[key], mapping.lines[key] = value, _line(event)
        for defaults in merged:
            if not isinstance(defaults, Lines):
                raise self._error(start, "<< takes a mapping, like <<: *defaults")
            for key in [key for key in defaults if key not in mapping]:
                mapping[key], mapping.lines[key] = defaults[key], defaults.lines[key]
        return mapping
