"""Split files or a frame into good rows and bad rows."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from dq_ledger.base.names import listed, suggestion
from dq_ledger.engine.result import Evaluation
from dq_ledger.engine.sources.opening import open_source
from dq_ledger.errors import DQError
from dq_ledger.rules.checks.kinds import RowCheck
from dq_ledger.rules.rule import DQRule


class Split(NamedTuple):
    """The rows that broke no rule, and the others with the column `dq_failed_rules`."""

    good: Any
    bad: Any


def split(
    source: Any, where: str | None, options: Mapping[str, Any], evaluation: Evaluation, names: Sequence[str] | None
) -> Split:
    """Split the checked rows by the named row checks, or by those that failed. `options` are the check's.

    A frame comes back in its own type, and files as Arrow tables.
    """
    import pyarrow.compute as pc  # Checks alone need none of these.

    from dq_ledger.engine.rejects import failing, subsets
    from dq_ledger.engine.sources import frames
    from dq_ledger.engine.sources.local import is_stored

    if frames.library_of(source) == "pyspark":
        raise DQError("a Spark DataFrame cannot be split; use quarantine=, or filter it with a result's failing_sql")
    rules, of_files = _rules(evaluation, names), is_stored(source)
    frame = None if of_files else subsets.in_memory(source)
    with open_source(
        source if of_files else frames.Numbered(frame),
        where=where,
        prune=not any(rule.reads_whole_table for rule in rules),
        related=list(dict.fromkeys(name for rule in rules for name in rule.related)),
        storage_options=options.get("storage_options"),
        reader=options.get("reader"),
    ) as data:
        if not data.rows.table.columns:  # Then no rule has been run on a row.
            empty = frames.to_arrow([]) if of_files else frame
            return Split(empty, empty[:0] if isinstance(empty, list | tuple) else empty)
        if why := next(filter(None, (failing.why_rows_unknown(data, rule) for rule in rules)), None):
            raise DQError(f"no row is known to be good: {why}. Or name the other rules to split by")
        columns = failing.own_columns(data) if of_files else [str(data.rows.table.order)]
        rows = failing.all_rows(data, rules, columns)
    if rows.num_rows != evaluation.rows:
        raise DQError(f"{evaluation.rows:,} rows were checked, but there are {rows.num_rows:,} now; check them again")
    is_bad = pc.greater(pc.list_value_length(rows[failing.RULES]), 0)
    good, bad = rows.filter(pc.invert(is_bad)), rows.filter(is_bad)
    if of_files:
        return Split(good.drop_columns(failing.RULES), bad)
    return Split(subsets.taken(source, frame, good[0]), subsets.taken(source, frame, bad[0], bad[1]))


def _rules(evaluation: Evaluation, names: Sequence[str] | None) -> list[DQRule]:
    if evaluation.unreachable:
        raise DQError(f"there are no rows to split: {evaluation.unreachable}")
    results = {each.rule: each for each in evaluation.results if isinstance(each.definition, RowCheck)}
    if unknown := [name for name in listed(names) if name not in results]:
        raise DQError(f"there is no row check {unknown[0]!r}{suggestion(str(unknown[0]), results)}")
    if names is None:
        chosen = [
            each for each in results.values() if each.definition.enforce and each.status not in ("pass", "skipped")
        ]
    else:
        chosen = [results[name] for name in dict.fromkeys(listed(names))]
    if broken := next((each for each in chosen if each.status == "error"), None):
        raise DQError(
            f"no row is known to be good, since rule {broken.rule} could not be evaluated: {broken.message}; "
            "correct it, or name the rules to split by"
        )
    # If the user names a rule that passed within its bounds, all of its failing rows still count as bad.
    strict = {"condition": None, "warn_condition": None}
    return [each.definition.model_copy(update=strict) if each.status == "pass" else each.definition for each in chosen]
