"""A named list of rules, from Python, a dict or a file."""

import copy
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pydantic import Field

from dq_ledger.errors import RuleError
from dq_ledger.rules.common_sql import ruleset_keys
from dq_ledger.rules.rule import DQRule, KeyedError, Model
from dq_ledger.rules.values import Name, Names, Text

if TYPE_CHECKING:
    from dq_ledger.rules.yaml_file import ValueCount


MAX_RULES = 10_000
MAX_INCLUDE_DEPTH = 8
MAX_FILES = 200


class RuleSetKeys(Model):
    """A named list of rules."""

    name: Name = Field(description="The ruleset's name. By default the file's name.")
    rules: list[Any] | None = Field(None, description="The rules.")
    owner: Text | None = Field(None, description="The owner of the rules that name none.")
    allow_empty: bool = Field(False, description="Whether a table or partition with no rows is acceptable.")
    include: Names | None = Field(None, description="Other rule files, relative to this one. Their rules come first.")


class RuleSet:
    """Rules that are evaluated and scored together. A ruleset cannot be changed once it is made.

    Args:
        name: The ruleset's name.
        rules: The rules, each a `DQRule` or a dict.
        owner: Who answers for the rules that name no owner.
        allow_empty: Whether a table or partition with no rows is good data. By default `False`.
        include: Paths of rule files whose rules come first.

    Examples:
        >>> RuleSet(name="orders", rules=[{"column": "id", "check": "not_null"}]).rules[0].name
        'id_not_null'
    """

    name: str
    rules: tuple[DQRule, ...]
    owner: str | None
    allow_empty: bool

    def __init__(self, *, rules: Iterable[DQRule | Mapping[str, Any]] | None = None, **keys: Any) -> None:
        """Takes `name`, `rules`, `owner`, `allow_empty` and `include`."""
        self._load(_Loader(), keys | {"rules": rules}, None)

    @classmethod
    def from_dict(cls, document: Mapping[str, Any]) -> Self:
        """The ruleset that a rule file with these keys would give."""
        return cls.__new__(cls)._load(_Loader(), document, None)

    @classmethod
    def from_file(cls, path: str | os.PathLike[str]) -> Self:
        """Load a YAML or JSON rule file. A mistake raises `RuleError`, with its line."""
        loader = _Loader()
        return cls.__new__(cls)._load(loader, loader.read(Path(path)), Path(path))

    @classmethod
    def from_column_mapping(
        cls,
        column_mapping: Mapping[str, Any],
        *,
        name: str = "column_checks",
        partition_clause: str | None = None,
        accept_none: bool = False,
    ) -> Self:
        """The rules for the arguments of Airflow's `SQLColumnCheckOperator`. docs/migration.md says what differs.

        Args:
            column_mapping: Each column's checks, as that operator takes them.
            name: The ruleset's name.
            partition_clause: SQL that picks the rows. It becomes part of each rule's `where`.
            accept_none: Whether a table with no rows is accepted.

        Examples:
            >>> RuleSet.from_column_mapping({"id": {"null_check": {"equal_to": 0}}}).rules[0].name
            'id_null_check'
        """
        return cls.from_dict(ruleset_keys(name, column_mapping, None, partition_clause, accept_none))

    @classmethod
    def from_table_checks(
        cls,
        checks: Mapping[str, Any],
        *,
        name: str = "table_checks",
        partition_clause: str | None = None,
        accept_none: bool = False,
    ) -> Self:
        """The rules for the arguments of Airflow's `SQLTableCheckOperator`. docs/migration.md says what differs.

        Args:
            checks: The checks by name, as that operator takes them.
            name: The ruleset's name.
            partition_clause: SQL that picks the rows. It becomes part of each rule's `where`.
            accept_none: Whether a table with no rows is accepted.

        Examples:
            >>> RuleSet.from_table_checks({"enough": {"check_statement": "COUNT(*) >= 1000"}}).rules[0].name
            'enough'
        """
        return cls.from_dict(ruleset_keys(name, None, checks, partition_clause, accept_none))

    def _load(self, loader: "_Loader", document: object, path: Path | None) -> Self:
        header = loader.add(document, path, (), None)
        if not loader.rules:
            raise RuleError(f"{path or f'ruleset {header.name!r}'}: there are no rules; add some under 'rules'")
        loader.require_clear_renames()
        rules = tuple(rule for rule, _ in loader.rules.values())
        vars(self).update(name=header.name, rules=rules, owner=header.owner, allow_empty=header.allow_empty)
        return self

    def to_dict(self) -> dict[str, Any]:
        """The ruleset in JSON's types, with included rules written out."""
        given = {"name": self.name, "owner": self.owner, "allow_empty": self.allow_empty}
        return {key: value for key, value in given.items() if value} | {"rules": [r.to_dict() for r in self.rules]}

    def rendered(self, render: Callable[[str], str]) -> Self:
        """The same rules, with each `where` and `sql` passed through a template engine."""
        result = copy.copy(self)
        vars(result).pop("fingerprint", None)
        vars(result)["rules"] = tuple(rule.rendered(render) for rule in self.rules)
        return result

    @property
    def related(self) -> list[str]:
        """The other tables or files that the rules read."""
        return list(dict.fromkeys(name for rule in self.rules if not rule.skipped for name in rule.related))

    @property
    def reads_whole_table(self) -> bool:
        """Whether a rule looks at rows that the check's `where` leaves out, so that no file may be skipped."""
        return any(rule.reads_whole_table for rule in self.rules)

    @cached_property
    def fingerprint(self) -> str:
        """Text that two rulesets share only if their rules are the same."""
        return repr([rule.definition() for rule in self.rules])

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("a RuleSet is not changed once it is made; make another")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RuleSet) and self.to_dict() == other.to_dict()

    def __hash__(self) -> int:
        return hash((self.name, len(self.rules)))

    def __repr__(self) -> str:
        # Airflow serializes a template field by this, so it must not differ from one parse to the next.
        return f"RuleSet(name={self.name!r}, rules={[rule.name for rule in self.rules]})"


def _place(path: Path | None, value: object, keys: tuple[str | int, ...] = ()) -> str:
    if path is None:
        return ""
    from dq_ledger.rules.yaml_file import line_of

    line = line_of(value, keys)
    return f"{path}:{line}: " if line else f"{path}: "


@contextmanager
def _located(path: Path | None, value: object) -> Iterator[None]:
    try:
        yield
    except KeyedError as error:
        raise RuleError(f"{_place(path, value, error.keys)}{error}") from None


@dataclass
class _Loader:
    rules: dict[str, tuple[DQRule, str]] = field(default_factory=dict)
    uids: set[str] = field(default_factory=set)
    files: set[Path] = field(default_factory=set)
    counted: "ValueCount | None" = None

    def read(self, path: Path) -> Any:
        """The document of one of the ruleset's files."""
        from dq_ledger.rules.yaml_file import ValueCount, read_yaml  # Rules written in Python need no YAML parser.

        self.counted = self.counted or ValueCount()
        return read_yaml(path, self.counted)

    def add(self, document: object, path: Path | None, within: tuple[Path, ...], owner: str | None) -> RuleSetKeys:
        """Add the rules of a document and of the files that it includes."""
        with _located(path, document):
            if not isinstance(document, Mapping):
                raise KeyedError("a ruleset is a mapping with 'name' and 'rules'; list the rules under 'rules:'")
            header = RuleSetKeys(
                **({"name": path.stem} if path else {}) | {str(key): document[key] for key in document}
            )
            chain = (*within, path.resolve()) if path else within
            owner = header.owner or owner if within else None
            for name in header.include or ():
                self._include((path.parent if path else Path()) / name, chain, owner)
        for index, entry in enumerate(header.rules or (), 1):
            with _located(path, entry if isinstance(entry, Mapping) else document):
                if not isinstance(entry, DQRule | Mapping):
                    raise KeyedError(
                        f"rule {index} is no mapping; write it like {{column: id, check: not_null}}", ("rules",)
                    )
                rule = entry if isinstance(entry, DQRule) else DQRule(**{str(key): entry[key] for key in entry})
                rule = rule.model_copy(update={"owner": owner}) if owner and not rule.owner else rule
                self._add_rule(rule, _place(path, entry))
        return header

    def _include(self, path: Path, chain: tuple[Path, ...], owner: str | None) -> None:
        if not os.path.isfile(path):  # noqa: PTH113 - pathlib raises on a name that is too long.
            raise KeyedError(f"include: there is no file {path}", ("include",))
        if path.resolve() in chain:
            raise KeyedError(f"include: {path} includes itself; remove one link of the circle", ("include",))
        if path.resolve() in self.files:
            return
        if len(chain) > MAX_INCLUDE_DEPTH or len(self.files) >= MAX_FILES:
            limit = f"at most {MAX_FILES} files, {MAX_INCLUDE_DEPTH} levels deep"
            raise KeyedError(f"include: {limit}; merge some of them", ("include",))
        self.files.add(path.resolve())
        self.add(self.read(path), path, chain or (Path(),), owner)

    def _add_rule(self, rule: DQRule, place: str) -> None:
        if len(self.rules) >= MAX_RULES:
            raise KeyedError(f"a ruleset may have {MAX_RULES:,} rules; split it")
        if rule.name in self.rules:
            first = self.rules[rule.name][1].rstrip(": ")
            raise KeyedError(f"two rules are named {rule.name!r}{first and f' (see {first})'}; give each its own name")
        if rule.uid in self.uids:
            raise KeyedError(f"rule {rule.name!r}: another rule has the identity {rule.uid!r}; change its id", ("id",))
        self.rules[rule.name] = (rule, place)
        self.uids.add(rule.uid)

    def require_clear_renames(self) -> None:
        """Refuse two rules that would share one history."""
        taken = set(self.uids)
        for rule, place in self.rules.values():
            if rule.previous_name and rule.previous_name != rule.uid:
                if rule.previous_name in taken:
                    problem = f"another rule has the history of {rule.previous_name!r}; remove previous_name"
                    raise RuleError(f"{place}rule {rule.name!r}: {problem}")
                taken.add(rule.previous_name)


RuleSetLike = RuleSet | Mapping[str, Any] | str | os.PathLike[str]


def as_ruleset(given: object, folder: Path = Path()) -> RuleSet:
    """The ruleset that is given as itself, as a dict, or as a path relative to `folder`."""
    if isinstance(given, RuleSet):
        return given
    if isinstance(given, Mapping):
        return RuleSet.from_dict(given)
    if isinstance(given, str | os.PathLike):
        return RuleSet.from_file(folder / given)
    raise RuleError(f"a ruleset is a RuleSet, a dict or a rule file's path, not {type(given).__name__}")
