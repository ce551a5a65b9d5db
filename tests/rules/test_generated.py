import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
import yaml

from dq_ledger.rules.reference import reference_page
from dq_ledger.rules.rule import CHECKS
from dq_ledger.rules.ruleset import RuleSet
from dq_ledger.rules.schema import json_schema


@pytest.fixture(scope="module")
def validator():
    return jsonschema.Draft202012Validator(json_schema())


def test_the_reference_page_is_current():
    page = Path(__file__).parents[2] / "docs" / "checks.md"
    assert page.read_text() == reference_page(), "run: python -m dq_ledger.rules.reference > docs/checks.md"


@pytest.mark.parametrize("name", CHECKS)
def test_each_checks_example_loads_fits_the_schema_and_survives_a_round_trip(name, validator, tmp_path):
    (path := tmp_path / "rules.yaml").write_text(f"rules:\n  - {CHECKS[name].example}")
    ruleset = RuleSet.from_file(path)
    assert ruleset.rules[0].check == name
    assert ruleset.rules[0].expected not in ("", "None")
    assert RuleSet.from_dict(yaml.safe_load(yaml.safe_dump(ruleset.to_dict()))).rules == ruleset.rules
    validator.validate(ruleset.to_dict())


@pytest.mark.parametrize(
    ("rule", "complaint"),
    [
        ({"check": "betwen"}, "'betwen' is not one of"),
        ({"check": "not_null"}, "'column' is a required property"),
        ({"check": "not_null", "column": "a", "nulls": "fail"}, "'nulls' was unexpected"),
        ({"check": "row_count", "column": "a"}, "'column' was unexpected"),
    ],
)
def test_the_schema_names_the_one_thing_that_is_wrong(validator, rule, complaint):
    (error,) = validator.iter_errors({"rules": [rule]})
    assert complaint in error.message


def test_the_schema_takes_what_the_loader_takes(validator):
    rules = [{"check": "unique", "column": 2024, "group_by": "day", "partition_clause": "x = 1", "id": 7}]
    validator.validate({"rules": rules, "include": "shared.yaml"})


def test_building_rules_loads_no_heavy_library(tmp_path):
    (path := tmp_path / "rules.yaml").write_text(
        "rules:\n" + "".join(f"- {each.example}\n" for each in CHECKS.values())
    )
    program = (
        "import sys; from dq_ledger.rules.ruleset import RuleSet; import dq_ledger.engine.cancel;"
        f"RuleSet.from_file({str(path)!r});"
        "print(*{'sqlglot', 'duckdb', 'pyarrow', 'fsspec', 'airflow'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == []
