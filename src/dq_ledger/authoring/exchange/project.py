"""Several tables' imported rules, written as a project: dq.yaml, and a rule file for each table that has rules."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dq_ledger.authoring.exchange.translation import Import, Translation, write_files
from dq_ledger.authoring.rule_file import comment_text, inline, ruleset_text

PROJECT_FILE = "dq.yaml"


def file_stems(names: Iterable[str]) -> list[str]:
    """A rule file's name for each asset. Some file systems ignore case, and an asset's name may be a URI."""
    stems: dict[str, None] = {}
    for name in names:
        stem = re.sub(r"[^a-z0-9_.]+", "_", name.lower()).lstrip(".")[:100] or "rules"
        while stem in stems:
            stem += "_"
        stems[stem] = None
    return list(stems)


@dataclass
class ImportedAsset:
    """A table, its rules, and the assets that it is built from."""

    table: str
    found: Import
    upstream: list[str] = field(default_factory=list)


@dataclass
class ProjectImport(Translation):
    """Assets by name. `left_out` has what belongs to none of them."""

    assets: dict[str, ImportedAsset] = field(default_factory=dict)

    def whole(self) -> Translation:
        """All that was left out or differs, each with its `asset` if it has one."""
        found = Translation(list(self.left_out))
        for name, asset in self.assets.items():
            found.left_out += [each | {"asset": name} for each in asset.found.left_out]
            found.differences += [each | {"asset": name} for each in asset.found.differences]
        return found

    def entries(self) -> dict[str, dict[str, Any]]:
        """What the project file says of each asset."""
        entries: dict[str, dict[str, Any]] = {}
        for (name, asset), stem in zip(self.assets.items(), file_stems(self.assets), strict=True):
            keys = {
                "table": asset.table,
                "upstream": asset.upstream,
                "rules": asset.found.rules and f"rules/{stem}.yaml",
            }
            entries[name] = {key: value for key, value in keys.items() if value}
        return entries

    def write(self, folder: Path, heading: str, *, replace: bool = False) -> Path:
        """Write all the files or, if one exists and would change, none. It gives the project file."""
        files, entries, unlisted = {}, self.entries(), Translation(list(self.left_out))
        for name, asset in self.assets.items():
            if asset.found.rules:
                comment = f"{heading}\n{asset.found.listing()}"
                files[folder / entries[name]["rules"]] = ruleset_text(asset.found.ruleset(), comment)
            else:
                unlisted.left_out += [each | {"asset": name} for each in asset.found.left_out]
        comment = comment_text(f"{heading} Add conn_id: with the warehouse's connection.\n{unlisted.listing()}")
        lines = "".join(f"  {inline(name)}: {inline(entry)}\n" for name, entry in entries.items())
        write_files(files | {folder / PROJECT_FILE: f"{comment}assets:\n{lines}"}, replace=replace)
        return folder / PROJECT_FILE
