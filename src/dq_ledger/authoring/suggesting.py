"""Suggest rules for a source: as a new rule file, or as additions and changes to an existing one."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from dq_ledger.authoring.column_drafts import Draft
from dq_ledger.authoring.drafting import drafts
from dq_ledger.authoring.editing import edit
from dq_ledger.authoring.profiling import Profiler
from dq_ledger.authoring.revising import Revision, revise
from dq_ledger.authoring.rule_file import inline, ruleset_text, write_ruleset
from dq_ledger.authoring.tuning import NOISY
from dq_ledger.base.names import first_few
from dq_ledger.base.redact import source_address
from dq_ledger.base.text import counted
from dq_ledger.base.times import now
from dq_ledger.engine.profiling.loads import load_key
from dq_ledger.engine.profiling.survey import Survey
from dq_ledger.engine.result import RuleResult
from dq_ledger.engine.slices.grouped import GroupedEvaluator, in_force, results_on
from dq_ledger.engine.sources.opening import Opened, run_on_source
from dq_ledger.engine.sql.expressions import Expressions
from dq_ledger.errors import DQError, RuleError
from dq_ledger.ledger.profiles import Profile
from dq_ledger.rules.checks.kinds import Measure
from dq_ledger.rules.checks.rows import Unique
from dq_ledger.rules.checks.tables import Freshness
from dq_ledger.rules.rule import DQRule
from dq_ledger.rules.ruleset import RuleSet
from dq_ledger.rules.values import json_safe

DEFAULT_LIMIT = 30


@dataclass(frozen=True)
class Suggestion:
    """Drafted rules. `ruleset` has them after any that were there before, and `text` is its rule file."""

    ruleset: RuleSet
    text: str
    profile: Profile
    added: tuple[str, ...]
    changed: Mapping[str, Mapping[str, Any]]
    """The keys that are proposed for rules that the data has outgrown."""
    missing: Mapping[str, str]
    """The other rules that the data misses, and how."""
    left_out: tuple[str, ...]
    """The drafts past the limit, best first."""

    def to_dict(self) -> dict[str, Any]:
        """What was done, in JSON's types."""
        found = {key: getattr(self, key) for key in ("added", "changed", "missing", "left_out")}
        orphans = {f"{each.column} -> {each.to}": each.orphans for each in self.profile.references}
        return {"ruleset": self.ruleset.name, "rows": self.profile.rows, **json_safe(found), "orphans": orphans}

    def __str__(self) -> str:
        lines = [f"{counted(len(self.added), 'rule')} drafted from {counted(self.profile.rows, 'row')}."]
        if len(self.added) < len(self.ruleset.rules):
            lines += [f"  new     {name}" for name in self.added]
        for rule in (rule for rule in self.ruleset.rules if rule.name in self.changed):
            keys, written = self.changed[rule.name], rule.to_dict()
            in_force = f"{inline({key: written.get(key) for key in keys})} -> " * (not rule.skipped)
            lines.append(f"  change  {rule.name}: {in_force}{inline(keys)}")
        lines += [f"  misses  {name}: {message}" for name, message in self.missing.items()]
        for each in self.profile.references:
            lines += [f"  orphans {each.column}: {each.orphans:,} rows are not in {each.to}"] * bool(each.orphans)
        lines += [f"  note    {note}" for note in self.profile.notes]
        if self.left_out:
            lines.append(f"Left out as weaker: {first_few(self.left_out, 10)}. Raise the limit for more.")
        return "\n".join(lines)


def suggest(
    source: Any,
    output: str | os.PathLike[str] | None = None,
    *,
    table: str | None = None,
    by: str | None = None,
    related: object = None,
    references: Mapping[str, str] | None = None,
    name: str | None = None,
    owner: str | None = None,
    limit: int = DEFAULT_LIMIT,
    render: Callable[[str], str] | None = None,
    **options: Any,
) -> Suggestion:
    """Draft rules that the source passes today. None is enforced until a person has reviewed it.

    Args:
        source: A path, glob or URL; a frame or a list of dicts; or, with `table`, a hook, a SQLAlchemy URL or
            `conn:ID`.
        output: The rule file to write. If it exists, it only gains new rules and proposed changes. By default nothing
            is written.
        table: The table's name, if the source is a database.
        by: The column that tells one load from another, such as its day.
        related: Other tables or files. Columns that refer to their keys are found, and their orphans are counted.
        references: References that cannot be guessed, as `{"COLUMN": "TABLE:COLUMN"}`.
        name: The ruleset's name. By default it is taken from the file or the table.
        owner: Who answers for the rules.
        limit: The most rules to draft.
        render: A function that fills in the templates in the existing file's rules.
        **options: Further arguments of `profile`, such as `where` and `reader`.

    Returns:
        What was drafted and what was left out. Printing it gives a summary.

    Examples:
        >>> drafted = suggest("orders.parquet", "draft.yaml", related=["customers.parquet"])
    """
    path = None if output is None else Path(output)
    if path and ("://" in str(output) or (path.suffix.lower() not in (".yaml", ".yml", "") and not path.exists())):
        raise DQError("rules are drafted into a local YAML file; name one like orders.yaml")
    if limit < 1:
        raise DQError(f"the limit is {limit}; it must be at least 1")
    before = RuleSet.from_file(path) if path and path.exists() and path.stat().st_size else None
    profiler, old = Profiler.of(related, references, by), before.rules if before else ()

    def work(data: Opened) -> tuple[Profile, Revision]:
        profile = profiler(data)
        if not profile.rows:
            raise DQError("there are no rows to learn from; check the source and the where condition")
        sound = passing(data, drafts(profile, Expressions(data.rows), now()))
        standing = _standing(data, profile, [rule.rendered(render or str) for rule in old])
        return profile, revise(old, standing, sound, limit)

    tables = [*profiler.tables, *(other for rule in old for other in rule.related)]
    profile, revision = run_on_source(work, source, tables, table=table, **options)
    places = {column.name: number for number, column in enumerate(profile.columns)}
    added = [
        each.entry for each in sorted(revision.added, key=lambda each: places.get(each.keys.get("column", ""), -1))
    ]
    if path and before:
        ruleset = edit(path, revision.edits, added)
        text = path.read_text("utf-8")
    else:
        header = {"name": name or _name(path, table, source)} | ({"owner": owner} if owner else {})
        document = header | {"rules": json_safe(added)}
        comment = _comment(profile, table or source, options.get("where"))
        ruleset = write_ruleset(path, document, comment, replace=True) if path else RuleSet.from_dict(document)
        text = ruleset_text(document, comment)
    names = tuple(DQRule(**json_safe(entry)).name for entry in added)
    return Suggestion(ruleset, text, profile, names, revision.changed, revision.missing, tuple(revision.left_out))


def passing(data: Opened, found: Sequence[Draft]) -> list[Draft]:
    """The drafts that the engine itself passes on these rows. A monitor has no bounds to try."""
    rules: dict[str, tuple[DQRule, Draft]] = {}
    for draft in found:
        try:
            rule = DQRule(**json_safe(draft.entry))
        except RuleError:  # Such as a name that is too long for a rule.
            continue
        rules.setdefault(rule.name, (rule, draft))
    results = results_on(data, [rule for rule, _ in rules.values() if rule.check != "monitor"])
    kept = []
    for name, (_, draft) in rules.items():
        if name not in results or results[name].status == "pass":
            kept.append(draft)
        elif "scope" in draft.keys:  # The key is unique in these rows, but not in the rest of the table.
            kept += passing(data, [replace(draft, keys={k: v for k, v in draft.keys.items() if k != "scope"})])
    return kept


def _standing(data: Opened, profile: Profile, rules: Sequence[DQRule]) -> dict[str, RuleResult]:
    """How existing rules fare. A bound on a load's size or age says nothing of many loads together."""
    if not profile.loads:
        return results_on(data, rules)
    of_loads = [rule for rule in rules if isinstance(rule, Measure | Unique | Freshness)]
    results = results_on(data, [rule for rule in rules if rule not in of_loads])
    replay = GroupedEvaluator(data, load_key(Survey(data, data.rows), profile.loads.by).term) if of_loads else None
    loads = replay.run([in_force(rule) for rule in of_loads]) if replay else []
    for rule in of_loads:
        found = [load.results[rule.name] for load in loads if load.day or not isinstance(rule, Freshness)]
        missed = [result for result in found if result.status in ("fail", "warn", "error")]
        message = f"on {len(missed):,} of {counted(len(found), 'load')}: {missed[0].message}" if missed else None
        results[rule.name] = RuleResult(rule, "fail" if len(missed) > NOISY * len(found) else "pass", message=message)
    return results


def _name(path: Path | None, table: str | None, source: Any) -> str:
    file = os.fspath(source).partition("?")[0] if isinstance(source, str | os.PathLike) else ""
    parts = [part.partition(".")[0] for part in file.split("/") if not re.search(r"[*=@]", part)]
    return path.stem if path else table or next(filter(None, reversed(parts)), "rules")


def _comment(profile: Profile, source: Any, where: str | None) -> str:
    origin = f" of {source_address(source)}" if isinstance(source, str | os.PathLike) else ""
    scope = f"{counted(profile.rows, 'row')}{origin}{f' where {where}' if where else ''}"
    return (
        f"Drafted on {now():%Y-%m-%d} from {scope}.\n"
        "A drafted rule is not enforced until `dq review` accepts it. Try it first with `dq backtest`."
    )
