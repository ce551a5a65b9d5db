"""Change a few keys of a rule file, and leave every other character as it is.

A round trip through ruamel.yaml rewrites lines that nobody changed: it joins wrapped lists, drops alignment, and
respells `True` and `~`. So the new text is spliced in at the positions that the parser reports.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from dq_ledger.authoring.rule_file import inline, rule_text, save
from dq_ledger.errors import RuleError
from dq_ledger.rules.rule import DQRule
from dq_ledger.rules.ruleset import RuleSet
from dq_ledger.rules.values import json_safe
from dq_ledger.rules.yaml_file import read_yaml

Keys = Mapping[str, Any]
Splice = tuple[int, int, str]


@dataclass
class _Node:
    """Where a value is in the text. A mapping's children are its keys and values in turn."""

    start: int
    end: int
    column: int
    value: str | None = None
    flow: bool = False
    children: list["_Node"] = field(default_factory=list)

    def place(self, key: str) -> int | None:
        return next((n for n in range(0, len(self.children), 2) if self.children[n].value == key), None)

    def leaves(self) -> Iterator["_Node"]:
        yield from (leaf for child in self.children for leaf in child.leaves()) if self.children else [self]


def _parse(text: str) -> _Node:
    stack = [_Node(0, 0, 0)]
    for event in yaml.parse(text, yaml.SafeLoader):
        if isinstance(event, yaml.CollectionEndEvent):
            node = stack.pop()
            node.end = event.end_mark.index if node.flow else node.children[-1].end  # type: ignore[union-attr]
        elif isinstance(event, yaml.NodeEvent):
            first: Any = event.start_mark
            end = first.index + len(text[first.index : event.end_mark.index].rstrip())  # type: ignore[union-attr]
            flow = bool(getattr(event, "flow_style", False))
            node = _Node(first.index, end, first.column, getattr(event, "value", None), flow)
            stack[-1].children.append(node)
            stack += [node] * isinstance(event, yaml.CollectionStartEvent)
    return next(node for node in stack[0].children if node.children)


def rule_files(path: Path) -> dict[str, Path]:
    """The file in which each rule of a valid rule file is written: that one, or one that it includes."""
    found: dict[str, Path] = {}
    waiting, seen = [path], {path.resolve()}
    for file in waiting:
        document = read_yaml(file)
        names = document.get("include") or []
        for included in (file.parent / str(name) for name in ([names] if isinstance(names, str) else names)):
            waiting += [included] * (included.resolve() not in seen)
            seen.add(included.resolve())
        found |= {DQRule(**entry).name: file for entry in document.get("rules") or ()}
    return found


def edit(path: Path, changes: Mapping[str, Keys], additions: Sequence[Keys] = ()) -> RuleSet:
    """Set keys of the rules of these names, where None removes a key, and add rules at the end."""
    homes = rule_files(path)
    for file in dict.fromkeys([*(homes[name] for name in changes), *[path] * bool(additions)]):
        _edit_one(file, changes, additions if file == path else ())
    return RuleSet.from_file(path)


def _edit_one(path: Path, changes: Mapping[str, Keys], additions: Sequence[Keys]) -> None:
    entries = read_yaml(path).get("rules") or []
    wanted = [changes.get(DQRule(**entry).name, {}) for entry in entries]
    merged = [{k: v for k, v in (a | dict(b)).items() if v is not None} for a, b in zip(entries, wanted, strict=True)]
    expected = [DQRule(**json_safe(keys)).to_dict() for keys in (*merged, *additions)]
    try:
        original = path.read_bytes().decode()
    except UnicodeDecodeError:
        raise RuleError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    editor = _Editor(original.replace("\r\n", "\n"), path.suffix.lower() == ".json")
    # One key of each rule at a time, so that no two splices meet.
    for turn in range(max(map(len, wanted), default=0)):
        rules = editor.rules()
        assert rules
        pairs = [(node, [*keys.items()][turn:]) for node, keys in zip(rules.children, wanted, strict=False)]
        editor.apply(
            [splice for node, rest in pairs if rest and node.children for splice in editor.set(node, *rest[0])]
        )
    if additions:
        editor.append(additions)

    def require_just_that(ruleset: RuleSet) -> None:
        if [DQRule(**rule.to_dict()).to_dict() for rule in ruleset.rules[-len(expected) :]] != expected:
            raise RuleError(f"{path} shares these keys between rules through a YAML anchor; write the rule out in full")

    save(path, editor.text.replace("\n", "\r\n") if "\r\n" in original else editor.text, require_just_that)


@dataclass
class _Editor:
    text: str
    is_json: bool

    def rules(self) -> _Node | None:
        root = _parse(self.text)
        return None if (place := root.place("rules")) is None else root.children[place + 1]

    def apply(self, splices: list[Splice]) -> None:
        for start, end, new in sorted(splices, reverse=True):
            self.text = self.text[:start] + new + self.text[end:]

    def set(self, mapping: _Node, key: str, value: object) -> Iterator[Splice]:
        place, nodes = mapping.place(key), mapping.children
        pair = f"{self._spelt(key)}: {self._spelt(value)}"
        if place is None:
            if value is not None:
                end = nodes[-1].end if mapping.flow else self._line_end(nodes[-1].end)
                yield end, end, f", {pair}" if mapping.flow else f"\n{' ' * nodes[0].column}{pair}"
            return
        start, end = nodes[place].start, nodes[place + 1].end
        line = self.text.rfind("\n", 0, start) + 1
        if value is None and place == 0:
            end = nodes[2].start
        elif value is None and mapping.flow:
            start = nodes[place - 1].end
        elif value is None and end == self._line_end(end):
            start = line - 1
        # The comments inside what goes are kept, above it.
        line = min(line, self.text.rfind("\n", 0, start + 1) + 1)
        if comments := self._comments(mapping, start, end):
            above = "".join(f"{' ' * nodes[0].column}{comment}\n" for comment in comments)
            yield (line, line, above) if line <= start else (start, start, f"\n{above[:-1]}")
        yield start, end, "" if value is None else pair

    def append(self, additions: Sequence[Keys]) -> None:
        rules = self.rules()
        if rules is None or not rules.children:
            self.apply(list(self.set(_parse(self.text), "rules", list(additions))))
        elif rules.flow:
            end = rules.children[-1].end
            self.apply([(end, end, "".join(f",\n  {self._spelt(keys)}" for keys in additions))])
        else:
            end, dash = self._line_end(rules.end), self.text.rindex("-", 0, rules.children[0].start)
            indent = dash - self.text.rfind("\n", 0, dash) - 1
            self.apply([(end, end, "".join(f"\n\n{rule_text(keys, indent)[:-1]}" for keys in additions))])

    def _spelt(self, value: object) -> str:
        return json.dumps(json_safe(value), ensure_ascii=False) if self.is_json else inline(value)

    def _line_end(self, index: int) -> int:
        return end if (end := self.text.find("\n", index)) >= 0 else len(self.text)

    def _comments(self, mapping: _Node, start: int, end: int) -> list[str]:
        leaves = [leaf for leaf in mapping.leaves() if start <= leaf.start < end]
        gaps = zip([start, *(leaf.end for leaf in leaves)], [*(leaf.start for leaf in leaves), end], strict=True)
        return [comment for first, last in gaps for comment in re.findall(r"#.*", self.text[first:last])]
