"""Work on a rule file that lies at any path or URL, by way of a local copy."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from dq_ledger.authoring.rule_file import ruleset_text
from dq_ledger.base.redact import without_secrets
from dq_ledger.engine.files.filesystems import filesystem, is_local, reaching
from dq_ledger.rules.ruleset import RuleSet
from dq_ledger.rules.yaml_file import read_yaml


@contextmanager
def drafted_at(location: str, options: Mapping[str, Any], start: RuleSet | Path | None) -> Iterator[Path]:
    """A file to edit, which is at `location` afterwards. If none is there yet, it opens as a copy of `start`."""
    shown = without_secrets(location)
    with reaching(shown, "read"):
        fs, path = filesystem(location, options)
        content = fs.cat_file(path) if fs.exists(path) else None
    if content is not None and is_local(fs):
        yield Path(path)
        return
    with TemporaryDirectory(prefix="dq-") as folder:
        copy = Path(folder, path.rpartition("/")[2])
        copy.write_bytes(_copy_of(start) if content is None else content)
        yield copy
        with reaching(shown, "written"):
            if is_local(fs):
                fs.makedirs(path.rpartition("/")[0], exist_ok=True)
            fs.pipe_file(path, copy.read_bytes())


def _copy_of(start: RuleSet | Path | None) -> bytes:
    """Its own text, with its comments, if that means the same in another place and under another name."""
    if isinstance(start, Path):
        ruleset, document = RuleSet.from_file(start), read_yaml(start)
        if "name" in document and "include" not in document:
            return start.read_bytes()
        start = ruleset
    return ruleset_text(start).encode() if start else b""
