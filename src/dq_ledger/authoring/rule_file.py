"""Write a ruleset as a rule file that a person would want to read and edit, at a path or a URL."""

import math
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4

import yaml

from dq_ledger.base.redact import without_secrets
from dq_ledger.base.text import printable
from dq_ledger.engine.files.filesystems import filesystem, is_local, reaching
from dq_ledger.errors import RuleError
from dq_ledger.rules.rule import DQRule
from dq_ledger.rules.ruleset import RuleSet
from dq_ledger.rules.values import as_text, json_safe
from dq_ledger.rules.yaml_file import read_yaml

_WIDTH = 116
_FIRST = ("id", "name", "description", "column", "check", "columns")
_LAST = ("measure", "where", "group_by", "condition", "warn_condition", "severity", "dimension", "weight", "enforce")
_LAST_OF_ALL = ("owner", "response", "confidence", "evidence", "review")


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        # Only double quotes keep a line break on one line.
        return self.represent_scalar("tag:yaml.org,2002:str", text, style=None if text.isprintable() else '"')

    def represent_number(self, number: float) -> yaml.ScalarNode:
        # With an exponent, a rule file's reader would keep it as text.
        text = as_text(Decimal(repr(number)))
        return self.represent_scalar(f"tag:yaml.org,2002:{'float' if '.' in text else 'int'}", text)


_Dumper.add_representer(str, _Dumper.represent_text)
_Dumper.add_representer(float, _Dumper.represent_number)


def inline(value: object) -> str:
    """A value as YAML on one line, which reads the same inside braces and outside.

    >>> inline({"values": ["NO", "open"]})
    "{values: ['NO', open]}"
    """
    options: dict[str, Any] = {"default_flow_style": True, "sort_keys": False, "allow_unicode": True, "width": math.inf}
    return str(yaml.dump([json_safe(value)], Dumper=_Dumper, **options)).strip()[1:-1]


def keys_of(rule: DQRule) -> dict[str, Any]:
    """The keys that a person would write for the rule: none that it would get by default."""
    keys = rule.to_dict()
    plain = DQRule(**{key: value for key, value in keys.items() if key not in ("name", "dimension")})
    return {k: v for k, v in keys.items() if k not in ("name", "dimension") or getattr(plain, k) != v}


def rule_text(keys: Mapping[str, Any], indent: int = 2) -> str:
    """One rule as an item of a list: on one line if it is short, else a key to a line."""
    last = (*_LAST, *_LAST_OF_ALL)
    order = [*_FIRST, *(key for key in keys if key not in (*_FIRST, *last)), *last]
    keys, margin = {key: keys[key] for key in order if key in keys}, " " * indent
    if len(line := inline(keys)) + indent <= _WIDTH and "evidence" not in keys:
        return f"{margin}- {line}\n"
    lines = [line for key, value in keys.items() for line in _lines(key, value, _WIDTH - indent)]
    return f"{margin}- " + f"\n{margin}  ".join(lines) + "\n"


def _lines(key: str, value: object, width: int) -> list[str]:
    line = f"{key}: {inline(value)}"
    if isinstance(value, str) and "''" in line and value.isprintable() and value == value.strip() != "":
        return [f"{key}: >-", f"  {value}"]  # SQL reads better without its quotes doubled.
    if len(line) > width and isinstance(value, Mapping):
        return [f"{key}:", *(f"  {inline(name)}: {inline(item)}" for name, item in value.items())]
    if len(line) > width and isinstance(value, list | tuple):
        return [f"{key}:", *(f"  - {inline(item)}" for item in value)]
    return [line]


def comment_text(comment: str, indent: int = 0) -> str:
    """Any text as lines of comment."""
    lines = [line if line.isprintable() else ascii(line)[1:-1] for line in printable(comment).splitlines()]
    return "".join(f"{' ' * indent}# {line}".rstrip() + "\n" for line in lines)


def ruleset_text(ruleset: RuleSet | Mapping[str, Any], comment: str = "") -> str:
    """The text of a rule file, under a comment. A dict's keys are written as given, defaults too."""
    if isinstance(ruleset, RuleSet):
        ruleset = ruleset.to_dict() | {"rules": [keys_of(rule) for rule in ruleset.rules]}
    header = "".join(f"{key}: {inline(value)}\n" for key, value in ruleset.items() if key != "rules")
    rules = [rule_text(keys) for keys in ruleset["rules"]]
    spaced = "\n" * any(text.count("\n") > 1 for text in rules)
    return f"{comment_text(comment)}{header}rules:\n{spaced.join(rules)}"


def write_ruleset(
    path: str | os.PathLike[str], ruleset: RuleSet | Mapping[str, Any], comment: str = "", *, replace: bool = False
) -> RuleSet:
    """Write rules to a YAML file.

    Args:
        path: The file to write.
        ruleset: A `RuleSet` or a dict.
        comment: Text for a comment at the top of the file.
        replace: Write over a file that exists. By default that is refused.

    Returns:
        The ruleset that the file now holds.

    Examples:
        >>> write_ruleset("keys.yaml", {"name": "keys", "rules": [{"column": "id", "check": "unique"}]}).rules[0].name
        'id_unique'
    """
    if not replace and os.path.lexists(path):
        raise RuleError(f"{path} exists, and would lose its rules; name another file, or give --replace (replace=True)")
    return save(Path(path), ruleset_text(ruleset, comment))


def save(path: Path, text: str, require: Callable[[RuleSet], None] = lambda _: None) -> RuleSet:
    """Put the text in the file's place, in one step, and only if it is a valid rule file that meets `require`."""
    draft = path.resolve().with_name(f".{uuid4().hex}.draft")
    try:
        draft.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(text.encode())
        require(RuleSet.from_file(draft))
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path.resolve())
    except OSError as error:
        raise RuleError(f"{path} cannot be written: {error.strerror}") from None
    except RuleError as error:
        raise RuleError(f"nothing was written: {str(error).replace(str(draft), str(path))}") from None
    finally:
        if os.path.lexists(draft):
            draft.unlink()
    return RuleSet.from_file(path)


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
