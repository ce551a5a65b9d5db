"""The JSON Schema of a rule file, generated from the check classes."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from dq_ledger.rules.rule import CHECKS
from dq_ledger.rules.ruleset import RuleSetKeys


class _Generator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def json_schema() -> dict[str, Any]:
    """The schema, with which an editor completes and checks a rule file.

    >>> json_schema()["$defs"]["NotNull"]["required"]
    ['check', 'column']
    """
    models = [(model, "validation") for model in (RuleSetKeys, *CHECKS.values())]
    definitions = models_json_schema(models, schema_generator=_Generator)[1]["$defs"]  # type: ignore[arg-type]
    for check in CHECKS.values():
        definition = definitions[check.__name__]
        keys = definition["properties"]
        keys["partition_clause"] = keys["where"] | {"description": "Another spelling of `where`."}
        keys["dimension"]["default"] = check.default_dimension
        definition["properties"] = {key: value for key, value in keys.items() if key not in check.refuses}
        definition["required"] = [key for key in definition["required"] if key not in ("name", "dimension")]
    # With if and then, an editor names the one key that is wrong, rather than every check that the rule is not.
    choices = [
        {
            "if": {"properties": {"check": {"const": name}}, "required": ["check"]},
            "then": {"$ref": f"#/$defs/{check.__name__}"},
        }
        for name, check in CHECKS.items()
    ]
    rule = {"type": "object", "required": ["check"], "properties": {"check": {"enum": list(CHECKS)}}, "allOf": choices}
    ruleset = definitions.pop("RuleSetKeys")
    del ruleset["required"]
    ruleset["properties"]["rules"] = {"description": "The rules.", "type": "array", "items": rule}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **ruleset,
        "title": "dq-ledger rule file",
        "anyOf": [{"required": ["rules"]}, {"required": ["include"]}],
        "$defs": definitions,
    }
