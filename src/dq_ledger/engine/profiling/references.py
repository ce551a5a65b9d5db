"""Find which columns refer to related tables, and count their orphans."""

import re
from collections.abc import Iterator, Mapping, Sequence

from dq_ledger.base.redact import without_secrets
from dq_ledger.engine.compile import request_of
from dq_ledger.engine.profiling.survey import Survey
from dq_ledger.engine.sql.table import Rows, Table
from dq_ledger.errors import SourceError
from dq_ledger.ledger.profiles import ColumnProfile, Reference
from dq_ledger.rules.roles import words
from dq_ledger.rules.rule import DQRule

Link = tuple[str, str, str]
"""A column, another table, and its column."""
_GUESSES = 24


def references(
    survey: Survey,
    columns: Sequence[ColumnProfile],
    rows: int,
    related: Sequence[str],
    stated: Mapping[str, tuple[str, str]],
) -> list[Reference]:
    """The stated links, and those to a related table's key that a name suggests or that most values bear out."""
    sure = [_checked(survey, (column, *target)) for column, target in stated.items()]
    free = [column for column in columns if column.name not in {link[0] for link in sure}]
    guesses = [guess for table in related for guess in _guesses(survey, free, table)]
    named = [link for link, by_name in guesses if by_name]
    links = [*sure, *named, *[link for link, by_name in guesses if not by_name][:_GUESSES]]
    answers = survey.ask({link: survey.of_rule(**_rule(link)) for link in links})
    present, best = {column.name: rows - column.nulls for column in columns}, dict[str, Reference]()
    for link, values in sorted(answers.items(), key=lambda answer: (answer[0] not in named, answer[1]["failing"])):
        column, table, key = link
        if link in (*sure, *named) or 2 * values["failing"] < present[column]:
            found = {"to": without_secrets(table), "to_column": key, "orphans": values["failing"]}
            best.setdefault(column, Reference(column=column, rows=present[column], **found))
    others = [name for name in related if not _is_same(survey.data.table(name), survey.rows.table)]
    for table in {*map(without_secrets, others)} - {reference.to for reference in best.values()}:
        survey.notes.append(f"no column seems to refer to {table}; name one with --reference COLUMN=TABLE:COLUMN")
    return [best[name] for name in present if name in best]


def _rule(link: Link) -> dict[str, str]:
    return {"check": "references", "column": link[0], "to": link[1], "to_column": link[2]}


def _checked(survey: Survey, link: Link) -> Link:
    """The link with its column's exact name. Raises if it names something that is not there."""
    request_of(DQRule(**_rule(link)), survey.rows, survey.data.table)
    if (column := survey.sql.find(link[0])) is None:
        raise SourceError(f"{link[0]!r} is a path into a column; write a references rule for it")
    return column.name, *link[1:]


def things_in(name: str) -> set[str]:
    """The words of a table's or column's name, cut so that singular and plural are alike."""
    return {re.sub("(ie|e|(?<!s))s?$|y$", "", word) for word in words(name.rpartition("/")[2])}


def _is_same(one: Table, other: Table) -> bool:
    """Whether they have the same columns, since a table goes by many names, and a file is opened anew."""
    return [each.name for each in one.columns] == [each.name for each in other.columns]


def _guesses(survey: Survey, columns: Sequence[ColumnProfile], table: str) -> Iterator[tuple[Link, bool]]:
    """Each link that could be, and whether the names speak for it. Small integers are found in any list of ids."""
    theirs = Survey(survey.data, Rows(survey.data.table(table)), survey.notes)
    # The table may be in a list of all tables, and then each of its keys would be found in itself.
    itself = _is_same(theirs.rows.table, survey.rows.table)
    kinds = {each.name: each.kind for each in theirs.sql.columns if each.kind in ("text", "integer", "decimal", "any")}
    kinds |= {each.name: "text" for each in theirs.sql.columns if each.type.lower() == "uuid"}
    counts = theirs.ask({name: theirs.of_rule(check="unique", column=name, nulls="fail") for name in kinds})
    things = things_in(table)
    for key in (name for name, values in counts.items() if values["failing"] + values["nulls"] <= values["rows"] / 100):
        for column in (column for column in columns if not (itself and column.name == key)):
            ours, ends = words(column.name), words(key)
            ends = ends[1:] if len(ends) > 2 >= len(ends[0]) else ends  # Without the table's initials: o_orderkey.
            same = ours[-len(ends) :] == ends and ends != ["id"] and (len(ends) > 1 or kinds[key] != "integer")
            prefixed = ours[-1] == ends[-1] and any(re.sub("[ey]$", "", word) in things for word in ours[:-1])
            if column.holds in ("text", "numbers") and column.distinct and (same or prefixed):
                # Two tables can both have a `name`, which only the values can tell from a key.
                yield (column.name, table, key), prefixed or len(ends) > 1
            elif column.holds == "text" and column.distinct and kinds[key] in ("text", "any"):
                yield (column.name, table, key), False
