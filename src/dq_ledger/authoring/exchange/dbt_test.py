"""One dbt test, and the rules that give its verdict.

dbt pastes a test's arguments into SQL, and counts the rows that come back. So each test has a `Meaning` in SQL, and
one of our own checks takes its place only where it means the same.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlglot import exp
from sqlglot.errors import SqlglotError

from dq_ledger.authoring.exchange.translation import UntranslatableError, all_of, has_jinja, is_true
from dq_ledger.engine.sql.user_sql import parse
from dq_ledger.errors import DQError
from dq_ledger.rules.rule import Condition, DQRule
from dq_ledger.rules.values import as_number

Keys = dict[str, Any]

SETTINGS = ("severity", "where", "enabled", "error_if", "warn_if", "fail_calc", "limit")
# These change where dbt keeps a test's result or how it shows it, and not what it is.
_IDLE = ("tags", "store_failures", "store_failures_as", "database", "schema", "alias", "sql_header")
_CALL = (
    r"""(ref|source)\(\s*(?:['"]([^'"]+)['"]\s*,\s*)?['"]([^'"]+)['"]\s*(?:,\s*v\w*\s*=\s*['"]?([\w.]+)['"]?\s*)?\)"""
)
RELATION = re.compile(rf"\{{\{{-?\s*{_CALL}\s*-?\}}\}}")
_COLUMN = re.compile(r'(?!(?i:current_\w+|true|false|null)$)[^\W\d]\w*(\.[^\W\d]\w*)*|"[^"]+"|`[^`]+`')
_THRESHOLD = re.compile(r"\s*(>=?|<=?|=|!=|<>)\s*([0-9]{1,18})\s*")
_PASSING = {">": "leq_to", ">=": "less_than", "<": "geq_to", "<=": "greater_than", "!=": "equal_to", "<>": "equal_to"}
_UNITS = {unit: (1, unit) for unit in ("second", "minute", "hour", "day", "month", "year")}
_UNITS |= {"week": (7, "day"), "quarter": (3, "month")}
_NEEDED: Any = object()


def relation_name(call: re.Match[str]) -> str:
    """What a `ref()` or `source()` names: `orders`, `orders.v2` or `shop.orders`."""
    return (f"{call[2]}." if call[1] == "source" else "") + call[3] + (f".v{call[4]}" if call[4] else "")


@dataclass(frozen=True)
class Warehouse:
    """What is known of the database that the tests run on."""

    dialect: str | None = None
    """Its name in sqlglot."""
    table_of: Callable[[str], str] = str
    """The table of a model or source, as SQL."""


@dataclass(frozen=True)
class Meaning:
    """What a test looks for."""

    query: str | None
    """Returns a row for each failure that dbt counts."""
    checks: Sequence[Keys | None] = ()
    """Our own checks that together give the same verdict. One that is None, or no valid rule, rules them out."""
    holds: str | None = None
    """For a test of single rows, the predicate. Its checks then count as dbt does."""
    when_empty: bool = False
    """An empty table may fail it."""
    counts: bool = True
    """False if only the verdict is dbt's, and not the number of failures."""
    differs: str | None = None


@dataclass
class Test:
    """A test's arguments. Each is taken out as it is read, so that none is passed over unseen."""

    __test__ = False

    arguments: Keys
    warehouse: Warehouse
    scopes: list[str] = field(default_factory=list)
    subject: str | None = None
    """The column that it is of, if that is a plain one."""

    def take(self, name: str, default: Any = _NEEDED) -> Any:
        value = self.arguments.pop(name, None)
        if value is None and default is _NEEDED:
            raise UntranslatableError(f"it lacks the argument {name!r}")
        if has_jinja(value):
            raise UntranslatableError(_JINJA)
        return default if value is None else value

    def flag(self, name: str, default: bool = False) -> bool:
        return is_true(self.take(name, default))

    def sql(self, name: str, default: Any = _NEEDED) -> Any:
        """An argument that dbt pastes into the query."""
        value = self.arguments.pop(name, None)
        return self.take(name, default) if value is None else rendered(str(value), self.warehouse)

    def listed(self, name: str, default: Any = _NEEDED) -> list[Any]:
        if not isinstance(values := self.take(name, default), list | tuple):
            raise UntranslatableError(f"its {name} is no list")
        return list(values)

    def names(self, name: str, default: Any = _NEEDED) -> list[str]:
        return [str(each) for each in self.listed(name, default)]

    def column(self, name: str = "column_name") -> str:
        """The column or expression that is tested."""
        sql = str(self.sql(name))
        self.subject = plain(sql)
        return sql

    def table(self, name: str, default: Any = _NEEDED) -> str:
        """Another model or source."""
        call = str(self.arguments.get(name)).strip()
        if re.fullmatch(_CALL, call):
            self.arguments[name] = f"{{{{ {call} }}}}"
        return str(self.sql(name, default))

    def within(self, name: str = "row_condition") -> None:
        """Limit the rule to the rows that an argument picks."""
        self.scopes += filter(None, [self.sql(name, None)])

    def step(self) -> tuple[object, object]:
        """The test's `interval` and its `datepart`."""
        return self.take("interval", 1), self.take("datepart")

    def shifted(self, moment: str, sign: str, interval: object, datepart: object) -> str:
        """A moment, moved by some days or other units."""
        unit, count = str(datepart).lower(), as_number(interval)
        if unit not in _UNITS or not isinstance(count, int):
            raise UntranslatableError("its interval is not a whole number of seconds, days, months or the like")
        span = exp.Interval(this=exp.Literal.string(count * _UNITS[unit][0]), unit=exp.var(_UNITS[unit][1].upper()))
        return f"{moment} {sign} {span.sql(self.warehouse.dialect)}"


_JINJA = "it has Jinja, which only dbt can render"


def rendered(sql: str, warehouse: Warehouse) -> str:
    """SQL with a table in place of each `ref()` and `source()`. No Jinja is run."""
    sql = RELATION.sub(lambda call: warehouse.table_of(relation_name(call)), sql).strip()
    if has_jinja(sql):
        raise UntranslatableError(_JINJA)
    return sql + "\n" * ("--" in sql.rpartition("\n")[2])


def plain(sql: str) -> str | None:
    """The column that the SQL is, if it is no more than one."""
    return sql.strip('"`') if _COLUMN.fullmatch(sql) else None


def each_row(holds: str, *checks: Keys | None) -> Meaning:
    """A row fails when the predicate is false."""
    return Meaning(f"SELECT * FROM {{table}} WHERE NOT ({holds})", checks, holds)


def each_group(holds: str, by: Sequence[str], check: Keys | None = None) -> Meaning:
    """A group fails, or else the table does, when a predicate of its aggregates is false."""
    if not by:
        verdict = f"SELECT CASE WHEN NOT ({holds}) THEN 1 ELSE 0 END AS fails FROM {{table}}"
        return Meaning(f"SELECT * FROM ({verdict}) AS verdict WHERE fails = 1", [check], when_empty=True)
    columns, keys = [plain(each) for each in by], ", ".join(by)
    grouped = check | {"group_by": columns} if check and all(columns) else None
    return Meaning(f"SELECT {keys} FROM {{table}} GROUP BY {keys} HAVING NOT ({holds})", [grouped])


def own_query(sql: str, warehouse: Warehouse) -> Meaning:
    """A query that somebody wrote. Unless it only picks rows of the table, it may return some of an empty one."""
    tree = tree_of(sql.replace("{table}", "dq_table"), warehouse, query=True)
    known = {"dq_table", *(cte.alias for cte in tree.find_all(exp.CTE))} if tree else set()
    picks = tree and not tree.find(exp.AggFunc, exp.Join, exp.SetOperation, exp.Exists, exp.In)
    return Meaning(sql, when_empty=not (tree and picks and {each.name for each in tree.find_all(exp.Table)} == known))


def tree_of(sql: str, warehouse: Warehouse, *, query: bool = False) -> exp.Expr | None:
    """The parsed SQL, if it can be parsed."""
    try:
        return parse(sql, warehouse.dialect or "postgres", query=query)
    except (SqlglotError, DQError):
        return None


def translate(
    kind: str, given: Mapping[str, Any], read: Callable[[Test], Meaning], warehouse: Warehouse
) -> tuple[list[Keys], str | None]:
    """The rules for a test, from its arguments and settings side by side; and how their verdict may differ."""
    settings = {key: given[key] for key in SETTINGS if given.get(key) is not None}
    described = ("name", "description", "meta", *SETTINGS, *_IDLE)
    test = Test({key: value for key, value in given.items() if key not in described and value is not None}, warehouse)
    where = settings.pop("where", None)
    if has_jinja(settings):
        raise UntranslatableError(_JINJA)
    if not is_true(settings.get("enabled", True)):
        raise UntranslatableError("it is disabled")
    test.scopes += [rendered(str(where), warehouse)] if where else []
    meaning = read(test)
    if test.arguments:
        raise UntranslatableError(f"there is no translation of its {', '.join(test.arguments)}")
    short = re.sub(r"^expect_(column_|table_)?(values_)?(to_)?", "", kind.rpartition(".")[2])
    in_sql = {"name": f"{test.subject}_{short}" if test.subject else short, "column": test.subject}
    labels = {key: given[key] for key in ("name", "description") if given.get(key) and not has_jinja(given[key])}
    rules = _rules(meaning, settings, in_sql, warehouse)
    for keys in rules:
        keys["where"] = all_of(filter(None, [*test.scopes, keys.get("where")])) or None
        keys |= labels | ({"where": None} if keys["check"] == "schema" else {})
    return rules, meaning.differs


def _rules(meaning: Meaning, settings: Keys, in_sql: Keys, warehouse: Warehouse) -> list[Keys]:
    """The plainest rules that give dbt's verdict: our own checks, else a predicate, else a query."""
    severity = {"severity": "warn" if str(settings.get("severity")).lower() == "warn" else "error"}
    bounds = _bounds(settings, warns=severity["severity"] == "warn")
    total = str(settings.get("fail_calc", "count(*)"))
    summed = total.lower().replace(" ", "") != "count(*)"
    if summed and (not (tree := tree_of(total, warehouse)) or tree.find(exp.Column)):
        raise UntranslatableError("its fail_calc reads the columns of dbt's own query")
    if "limit" in settings and (bounds or summed or not as_number(settings["limit"])):
        raise UntranslatableError("its limit changes the number of failures")
    counted = bool(bounds) or summed
    # Row checks pass an empty table, whatever their condition.
    by_rows = not (summed or meaning.when_empty) and all(Condition(**each).holds(0) for each in bounds.values())
    fits = not counted or (by_rows and meaning.holds and len(meaning.checks) == 1)
    if meaning.checks and fits and all(map(_is_rule, meaning.checks)):
        return [{**(keys or {}), **severity, **bounds} for keys in meaning.checks]
    if meaning.query is None or (counted and not meaning.counts):
        raise UntranslatableError("dbt holds its error_if, warn_if or fail_calc against a number that no rule observes")
    if by_rows:
        check = {"check": "expression", "sql": meaning.holds} if meaning.holds else {"check": "failing_rows"}
        return [{"sql": meaning.query, **check, **in_sql, **severity, **bounds}]
    count = {
        "check": "custom_sql",
        "sql": f"SELECT {total if summed else 'COUNT(*)'} FROM ({meaning.query}) AS failures",
    }
    return [{**count, **in_sql, **severity, "condition": {"equal_to": 0}, **bounds}]


def _is_rule(keys: Keys | None) -> bool:
    try:
        return bool(keys and DQRule(**{key: value for key, value in keys.items() if value is not None}))
    except DQError:
        return False


def _bounds(settings: Keys, *, warns: bool) -> dict[str, Keys]:
    """The rule's conditions on the number of failures; none, if any failure misses."""
    warn = _passing(settings.get("warn_if", "!= 0"))
    error = warn if warns else _passing(settings.get("error_if", "!= 0"))
    if error == {"leq_to": 0} and Condition(**warn).holds(0):
        return {}
    idle = warn == error or warn.get("leq_to", -1) >= error.get("leq_to", float("inf"))
    return {"condition": error} | ({} if idle else {"warn_condition": warn})


def _passing(threshold: object) -> Keys:
    """The numbers of failures that do not meet a threshold."""
    found = _THRESHOLD.fullmatch(str(threshold))
    if not found or (found[1] == "=" and int(found[2])):
        raise UntranslatableError(f"no condition is the opposite of its threshold {threshold!r}")
    key, count = _PASSING.get(found[1], "greater_than"), int(found[2])
    if key == "less_than" or (key, count) == ("equal_to", 0):
        return {"leq_to": count - (key == "less_than")}
    return {key: count}
