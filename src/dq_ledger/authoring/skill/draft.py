"""Take in rules that a language model drafted. Nothing that it says of them is trusted."""

import re
import tempfile
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import sqlglot
from sqlglot import exp
from sqlglot.optimizer.scope import traverse_scope

from dq_ledger.authoring.exchange.predicates import SCOPE, Predicates, dialect_of
from dq_ledger.authoring.exchange.translation import Import, is_templated
from dq_ledger.base.names import nearest_or_all
from dq_ledger.base.text import counted
from dq_ledger.errors import DQError, RuleError
from dq_ledger.ledger.profiles import Profile
from dq_ledger.rules.rule import DQRule, KeyedError
from dq_ledger.rules.ruleset import MAX_RULES, RuleSet
from dq_ledger.rules.yaml_file import MAX_BYTES, read_yaml

_HEADER = ("name", "rules")
_FENCE = re.compile(r"^ *```(\w*)\s*?\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
_READS_FILES = tuple(kind for kind in exp.ALL_FUNCTIONS if kind.__name__.startswith("Read"))


class DraftError(RuleError):
    """A model's draft has mistakes. The message lists them all, so that it can be sent back to the model.

    Args:
        problems: One sentence for each mistake. They are kept as the attribute `problems`.

    Examples:
        >>> DraftError(["rule 1: unknown key 'colum'"]).problems
        ["rule 1: unknown key 'colum'"]
    """

    def __init__(self, problems: list[str]) -> None:
        self.problems = problems
        opening = (
            f"the draft has {counted(len(problems), 'mistake')}; correct each, and answer with the whole rule file:"
        )
        super().__init__("\n- ".join([opening, *problems]))

    def __reduce__(self) -> Any:
        return type(self), (self.problems,)


def accept_draft(
    draft: str | Mapping[str, Any],
    profile: Profile | None = None,
    *,
    dialect: str = "duckdb",
    related: Collection[str] = (),
) -> RuleSet:
    """Turn a language model's answer into rules. None is enforced until a person has reviewed it.

    If the answer has mistakes, this raises `DraftError`, which lists them all.

    Args:
        draft: The model's answer, as text or as a dict.
        profile: The table's profile. With it, the names of columns are checked too.
        dialect: The SQL dialect of the draft.
        related: Other tables that the rules may read, besides those among the profile's references.

    Examples:
        >>> accept_draft("rules: [{column: id, check: unique, confidence: invariant}]").rules[0].skipped
        'observed in the data, and not yet reviewed'
    """
    tables = {*related, *(each.to for each in (profile.references if profile else ()))}
    critic = _Critic(Predicates(dialect_of(dialect)), tables, [c.name for c in profile.columns] if profile else [])
    document = _document(draft)
    problems = [f"remove the key {key!r}: a draft has only name and rules" for key in document if key not in _HEADER]
    rules: list[DQRule] = []
    taken: set[str] = set()
    for number, entry in enumerate(document["rules"], 1):
        rule, faults = _rule(entry)
        if rule:
            faults += critic.faults(rule)
            faults += ["an earlier rule has its name or id; give it its own"] * bool({rule.name, rule.uid} & taken)
            taken |= {rule.name, rule.uid}
            rules.append(rule)
        problems += [f"rule {number}{_label(entry)}: {fault}" for fault in faults]
    if problems:
        raise DraftError(problems)
    return RuleSet(name=str(document.get("name") or "draft")[:500], rules=rules)


def import_draft(path: Path, *, dialect: str, related: Collection[str]) -> Import:
    """The rules in a file that holds a model's answer."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            ruleset = accept_draft(file.read(MAX_BYTES + 1), dialect=dialect, related=related)
    except (OSError, UnicodeError) as error:
        raise RuleError(f"{path} cannot be read: {error}") from None
    return Import(name=ruleset.name, rules=list(ruleset.rules))


def _document(draft: object) -> Mapping[str, Any]:
    if isinstance(draft, str):
        blocks = [text for language, text in _FENCE.findall(draft) if language.lower() in ("", "yaml", "yml", "json")]
        if blocks[1:]:
            raise DraftError([f"the answer has {len(blocks)} blocks; put all rules in one"])
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "draft.yaml")
            path.write_text(blocks[0] if blocks else draft, encoding="utf-8", errors="replace")
            try:
                draft = read_yaml(path)
            except RuleError as error:
                raise DraftError([str(error).replace(f"{path}:", "line ").replace("line  ", "")]) from None
    draft = {"rules": draft} if isinstance(draft, list) else draft
    if not isinstance(draft, Mapping) or not isinstance(draft.get("rules"), list) or not draft["rules"]:
        raise DraftError(["there is no list of rules; write rules: [{column: id, check: not_null}]"])
    if len(draft["rules"]) > MAX_RULES:
        raise DraftError([f"there are over {MAX_RULES:,} rules; thirty are plenty"])
    return draft


def _label(entry: object) -> str:
    keys = entry if isinstance(entry, Mapping) else {}
    return f" ({name!s:.80})" if (name := keys.get("name") or keys.get("column") or keys.get("check")) else ""


def _rule(entry: object) -> tuple[DQRule | None, list[str]]:
    """The rule without the keys that are at fault, if that is one, and what is wrong with each of those."""
    if not isinstance(entry, Mapping):
        return None, ["it is not a mapping; write it like {column: id, check: not_null}"]
    keys = {str(key): value for key, value in entry.items() if key != "review"} | {"confidence": "observed"}
    if isinstance(evidence := keys.get("evidence"), Mapping):
        # A review would put the proposed keys into the rule, and those have passed no critic.
        keys["evidence"] = {key: value for key, value in evidence.items() if key != "proposed"}
    faults: list[str] = []
    while True:
        try:
            return DQRule(**keys), faults
        except KeyedError as error:
            key = error.keys[0] if error.keys else None
            # What is missing only because it was taken out is no fault of the draft.
            if not faults or key in keys or (key and key not in entry):
                faults.append(re.sub(r"^rule ('.*?'|\".*?\"): ", "", str(error)))
            if key == "check" or key not in keys or len(faults) > 20:
                return None, faults
            del keys[str(key)]


@dataclass(frozen=True)
class _Critic:
    writer: Predicates
    tables: set[str]
    columns: list[str]

    def faults(self, rule: Any) -> Iterator[str]:
        yield from self._unknown_columns(rule)
        if getattr(rule, "conn_id", None):
            yield "remove conn_id: a draft reads no other connection"
        if (to := getattr(rule, "to", None)) and to not in self.tables:
            yield self._other_table(to)
        if is_templated(rule):
            yield "its SQL has a template; write plain SQL"
            return
        for key, text in rule.sql_texts.items():
            query = key == "sql" and rule.check != "expression"
            yield from (f"{key}: {fault}" for fault in self._sql_faults(text, query))

    def _unknown_columns(self, rule: Any) -> Iterator[str]:
        known = {name.lower() for name in self.columns}
        named = [rule.column, getattr(rule, "other", None), *(getattr(rule, "columns", None) or ())]
        for name in filter(None, [*named, *(rule.group_by or ())] if known else ()):
            if known.isdisjoint({name.lower(), re.split(r"[.\[]", name.lower())[0]}):
                yield f"there is no column {name!r}; {nearest_or_all(name, self.columns, 'columns')}"

    def _other_table(self, name: str) -> str:
        others = f"it may read {', '.join(sorted(self.tables))}" if self.tables else "no other is given (--related)"
        return f"it reads {name!r:.80}; write {{table}} for the table itself, and beside that {others}"

    def _sql_faults(self, text: str, query: bool) -> Iterator[str]:
        """A backtest runs unreviewed SQL, and a read-only transaction lets functions read files or end sessions."""
        try:
            sql = self.writer.written(text, query=query).sql
        except DQError as error:
            yield str(error)
            return
        tree = sqlglot.parse_one(sql if query else f"SELECT ({sql})", read=self.writer.dialect.sqlglot)
        for call in tree.find_all(exp.Anonymous, exp.AnonymousAggFunc, *_READS_FILES):
            name = call.name if isinstance(call, exp.Anonymous) else call.sql_name()
            yield f"{name}() is not known to be harmless; use common SQL functions, or a named check"
        local = {id(t) for scope in traverse_scope(tree) for t in scope.tables if t.name in scope.cte_sources}
        for table in tree.find_all(exp.Table):
            name = ".".join(part.name for part in table.parts)
            if name != SCOPE and name not in self.tables and (table.db or id(table) not in local):
                yield self._other_table(name or table.sql())
