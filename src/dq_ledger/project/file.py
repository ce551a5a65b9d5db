"""Read a project file. Each DAG's parse may do so, so an asset's entry is only examined when it is asked for."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dq_ledger.base.names import asset_name, listed, nearest_or_all, suggestion
from dq_ledger.base.text import brief
from dq_ledger.base.times import parse_duration
from dq_ledger.errors import DQError, RuleError
from dq_ledger.rules.yaml_file import line_of, read_yaml

if TYPE_CHECKING:
    from dq_ledger.rules.ruleset import RuleSet

PROJECT_FILE = "dq.yaml"

_TEXT, _FLAG = ((str,), "text"), ((bool,), "true or false")
# Each key of an asset: its types, and those in words.
_KEYS: dict[str, tuple[tuple[type, ...], str]] = {
    **dict.fromkeys(("conn_id", "source", "table", "data_path", "where", "by", "changed", "owner"), _TEXT),
    **dict.fromkeys(("every", "lookback", "query_timeout"), ((str,), "a period, like 1d")),
    **dict.fromkeys(("whole", "view", "allow_empty"), _FLAG),
    "rules": ((str, list), "a rule file's path, or a list of rules"),
    "upstream": ((str, list), "a list of assets"),
    "reads": ((str, dict), "all, new or a period, or those by input"),
    "fail_on": ((str,), "error, warn or never"),
    "reader": ((dict,), "options, like {encoding: cp1252}"),
    "gate": ((dict,), "a policy's keys, like {min_score: 0.95}"),
    "alert": ((str, list), "the import path of a notifier or a function, like alerts.to_slack"),
}
_TOP_KEYS = ("conn_id", "source", "defaults", "assets")
# The keys that `run_checks` and the check operator take under the same names.
_CHECK_KEYS = ("by", "lookback", "changed", "every", "whole", "fail_on", "query_timeout", "reader")
_LINEAGE_KEYS = ("upstream", "reads", "view")


class ProjectError(DQError):
    """A project file cannot be read, or has a mistake."""


@dataclass(frozen=True)
class Entry:
    """One asset of a project, with the defaults filled in."""

    name: str
    file: Path
    keys: Mapping[str, Any]

    @property
    def table(self) -> str | None:
        return None if "data_path" in self.keys else str(self.keys.get("table", self.name))

    @property
    def data_path(self) -> str | None:
        path = self.keys.get("data_path")
        return path if path is None or "://" in path else str(self.file.parent / path)

    @property
    def upstream(self) -> list[str]:
        return [asset_name(str(each)) for each in listed(self.keys.get("upstream"))]

    @property
    def has_rules(self) -> bool:
        return bool(self.keys.get("rules"))

    @property
    def rule_file(self) -> Path | None:
        """None if the rules are written in the project file, or if there are none."""
        rules = self.keys.get("rules")
        return self.file.parent / rules if isinstance(rules, str) else None

    def check_arguments(self) -> dict[str, Any]:
        """How its rows are checked."""
        return {key: self.keys[key] for key in _CHECK_KEYS if key in self.keys}

    def lineage_arguments(self) -> dict[str, Any]:
        """What it is built from, for whoever has just built it."""
        return {key: self.keys[key] for key in _LINEAGE_KEYS if key in self.keys} | {"upstream": self.upstream}

    def ruleset(self) -> "RuleSet":
        """Its rules. Where they name no owner, they have the asset's."""
        from dq_ledger.rules.ruleset import RuleSet

        if self.rule_file:
            found = RuleSet.from_file(self.rule_file)
        else:
            try:
                found = RuleSet(name=self.name, rules=self.keys.get("rules"))
            except RuleError as error:
                raise ProjectError(f"{self.file}: asset {self.name!r}: {error}") from None
        allow_empty = found.allow_empty or self.keys.get("allow_empty", False)
        owner = found.owner or self.keys.get("owner")
        return RuleSet(name=found.name, rules=found.rules, owner=owner, allow_empty=allow_empty)


class Project:
    """The assets of a project file, by name."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.file = Path(path) / PROJECT_FILE if Path(path).is_dir() else Path(path)
        if not self.file.is_file():
            raise ProjectError(f"there is no project file {self.file}; draft one with `dq init SOURCE -o DIR`")
        try:
            document = read_yaml(self.file)
        except RuleError as error:
            raise ProjectError(str(error)) from None
        if not is_project(document) or not isinstance(document["assets"], dict):
            raise ProjectError(f"{self.file}: list the assets by name under 'assets:', like orders: {{rules: a.yaml}}")
        self._refuse_unknown(document, _TOP_KEYS, "")
        top = {key: document[key] for key in ("conn_id", "source") if key in document}
        self._require_keys(top, "", document)
        self._require_keys(document.get("defaults") or {}, "defaults: ", document.get("defaults"))
        self.defaults = _over(top, document.get("defaults") or {})
        self._assets = document["assets"]
        self._written = {asset_name(name): name for name in self._assets if name.strip()}

    @property
    def names(self) -> list[str]:
        return list(self._written)

    def __contains__(self, name: object) -> bool:
        return name in self._written

    def __getitem__(self, name: str) -> Entry:
        """An asset's entry. A mistake in it raises `ProjectError`, with its line."""
        if name not in self:
            raise ProjectError(f"{self.file} has no asset {name!r}{suggestion(name, self.names)}")
        written = self._written[name]
        keys = {} if self._assets[written] is None else self._assets[written]
        if not isinstance(keys, dict):
            raise self._mistake(self._assets, written, f"asset {name!r}: give keys, like {{table: t, rules: t.yaml}}")
        self._require_keys(keys, f"asset {name!r}: ", keys)
        if keys.get("table") and keys.get("data_path"):
            raise self._mistake(keys, "table", f"asset {name!r}: give table or data_path, not both")
        # The warehouse's connection is of no use for files.
        shared = {k: v for k, v in self.defaults.items() if k not in ("conn_id", "source") or not keys.get("data_path")}
        return Entry(name, self.file.absolute(), _over(shared, keys))

    def may_check(self, name: str) -> bool:
        """Whether the asset has rules, or a mistake in its entry that its check is to report."""
        with suppress(ProjectError):
            return name in self and self[name].has_rules
        return True

    def entries(self, names: Iterable[str] = ()) -> list[Entry]:
        """The entries of these assets, or of all. Each comes after those that it is built from."""
        entries = {name: self[name] for name in list(map(asset_name, names)) or self.names}
        sorter: TopologicalSorter[str] = TopologicalSorter(dict.fromkeys(entries, ()))
        for name, entry in entries.items():
            sorter.add(name, *(each for each in entry.upstream if each in entries and each != name))
        try:
            return [entries[name] for name in sorter.static_order()]
        except CycleError:  # Lineage may have cycles, and then no order is right.
            return list(entries.values())

    def _require_keys(self, keys: object, where: str, lines: object) -> None:
        if not isinstance(keys, dict):
            raise ProjectError(f"{self.file}: {where}give keys, like {{owner: data-platform}}")
        self._refuse_unknown(keys, _KEYS, where)
        for key, value in ((key, value) for key, value in keys.items() if value is not None):
            types, wanted = _KEYS[key]
            if not isinstance(value, types):
                raise self._mistake(lines, key, f"{where}{key} is {brief(value)}; it takes {wanted}")
            if key in ("every", "lookback", "query_timeout"):
                try:
                    parse_duration(str(value))
                except DQError as error:
                    raise self._mistake(lines, key, f"{where}{key}: {error}") from None

    def _refuse_unknown(self, keys: dict[str, Any], known: Iterable[str], where: str) -> None:
        for key in (key for key in keys if key not in known):
            raise self._mistake(keys, key, f"{where}unknown key {brief(key)}; {nearest_or_all(key, known, 'keys')}")

    def _mistake(self, mapping: object, key: str, message: str) -> ProjectError:
        return ProjectError(f"{self.file}:{line_of(mapping, (key,))}: {message}")


def is_project(document: object) -> bool:
    """Whether a YAML document is a project's, and not a rule file's."""
    return isinstance(document, dict) and "assets" in document


def _over(defaults: Mapping[str, Any], keys: Mapping[str, Any]) -> dict[str, Any]:
    """The keys laid over the defaults. One without a value removes its default, and each connection the other."""
    replaced = ("conn_id", "source") if keys.get("conn_id") or keys.get("source") else ()
    merged = {key: value for key, value in defaults.items() if key not in replaced} | dict(keys)
    return {key: value for key, value in merged.items() if value is not None}


def read_project(file: Path | None) -> Project:
    """The project, which is read once for all the DAGs of a file."""
    if file is None:
        raise ProjectError("[dq] attach is on, and [dq] project is not set; set it to the path of dq.yaml")
    try:
        status = file.stat()
    except OSError as error:
        raise ProjectError(f"the project file {file} cannot be read: {error.strerror}") from None
    return _read(file, status.st_mtime_ns, status.st_size)


@lru_cache(maxsize=1)
def _read(file: Path, *version: int) -> Project:
    return Project(file)
