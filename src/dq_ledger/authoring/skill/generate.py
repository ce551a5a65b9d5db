"""SKILL.md and schema.json, from the catalog: `python -m dq_ledger.authoring.skill.generate` writes them."""

import inspect
import json
import re
from collections.abc import Iterator
from pathlib import Path

from dq_ledger.rules.checks.kinds import Measure, RowCheck
from dq_ledger.rules.rule import CHECKS, Condition, DQRule
from dq_ledger.rules.schema import json_schema

FOLDER = Path(__file__).parent

_HEADER = """---
name: dq-ledger-rules
description: Write data quality rules for a table as a dq-ledger rule file. Use when asked to draft or extend checks.
---
<!-- Generated: python -m dq_ledger.authoring.skill.generate -->
"""
_ADVICE = """# Writing dq-ledger rules

Answer with one rule file, in one YAML block:

```yaml
name: orders
rules:
  - {column: id, check: unique, description: An order is loaded once., evidence: 5000 distinct in 5000 rows}
  - name: web_orders_have_email
    column: email
    check: not_null
    where: "channel = 'web'"
    measure: ratio
    condition: {leq_to: 0.01}
    severity: warn
    description: Receipts go by e-mail.
    evidence: 0.2% NULL where channel is web
```

## What makes a good rule

- Write what must be true of tomorrow's data, and not what happens to be true today. Leave slack around measured bounds.
- Ten to thirty rules are plenty. Start with keys, required columns, value lists, ranges, freshness and volume.
- Use `severity: error` where the data is unusable if the rule misses, and `warn` where someone should only look.
- Give each rule a `description` of why it matters, and as `evidence` the measurement that it rests on. Invent none.
- Prefer a named check to SQL. Two rules of one check on one column each need a `name`.
- Put a pattern in single quotes, and anchor it.

## What a draft may not do

- The owner reviews each rule before it is enforced. Whatever a draft says under `confidence` or `review` is replaced.
- SQL is one expression or one SELECT that reads `{table}`, with common functions. It has no template.
- A rule reads no other table or file than those that you were told of, and a draft has no `include` or `conn_id`.

`dq import draft FILE -o RULES` checks a draft, and lists all of its faults. Mend them, and answer with the whole file.
"""
_COMMON = ("name", "id", "description", "severity", "where", "group_by", "condition", "warn_condition", "response")
_SHARED = ("measure", "nulls")


def instructions() -> str:
    """How to write rules, with every check and its keys."""
    fields = DQRule.model_fields
    common = [f"- `{key}`: {fields[key].description}" for key in _COMMON]
    common.append(f"- A condition takes {', '.join(f'`{key}`' for key in Condition.model_fields)}.")
    kinds = (
        f"{RowCheck.__doc__} Without a condition no row may fail. All but `not_null` and `not_blank` let NULL pass, "
        f"unless `nulls: fail`. {Measure.__doc__}"
    )
    checks = [line for name, check in CHECKS.items() for line in _check(name, check)]
    return "\n".join([_ADVICE, "## Keys of every rule\n", *common, "\n## Checks\n", kinds, "", *checks, ""])


def _check(name: str, check: type[DQRule]) -> Iterator[str]:
    kind = " (row check)" if issubclass(check, RowCheck) else " (measure)" if issubclass(check, Measure) else ""
    yield f"- `{name}`{kind}: {' '.join(inspect.cleandoc(check.__doc__ or '').split())} `{check.example}`"
    for key, keys in check.model_json_schema()["properties"].items():
        if key not in DQRule.model_fields and key not in _SHARED:
            choices = [choice for each in keys.get("anyOf", [keys]) for choice in each.get("enum", ())]
            required = " (required)" * check.model_fields[key].is_required()
            listed = f" One of {', '.join(choices)}." if choices else ""
            yield f"  - `{key}`{required}: {keys['description']}{listed}"


def files() -> dict[str, str]:
    """The text of each file of the skill."""
    # A line for each check, so that a change reads as a short diff.
    schema = re.sub(r'("[A-Z]\w+": \{)', r"\n\1", json.dumps(json_schema())).replace(" \n", "\n")
    ending = "\n[schema.json](schema.json) is the JSON Schema of a rule file.\n"
    return {"SKILL.md": _HEADER + instructions() + ending, "schema.json": schema + "\n"}


if __name__ == "__main__":
    for file_name, text in files().items():
        (FOLDER / file_name).write_text(text, encoding="utf-8")
