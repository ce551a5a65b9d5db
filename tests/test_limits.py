"""docs/limits.md states the code's limits, and input far past them is refused under a cap on memory and CPU time."""

import json
import re
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest
from support import oversized

from dq_ledger import RuleError, RuleSet, run_checks
from dq_ledger.base.times import MAX_DURATION
from dq_ledger.engine.files import context, delimited, json_records
from dq_ledger.engine.profiling.loads import MOST_LOADS
from dq_ledger.engine.slices.slicing import MOST_SLICES
from dq_ledger.engine.sources.source import DEFAULT_TIMEOUT
from dq_ledger.engine.sql.user_sql import MAX_SQL
from dq_ledger.gates import policy, waiving
from dq_ledger.ledger import ancestors, reads
from dq_ledger.ledger.codec import MAX_OBJECT_BYTES
from dq_ledger.producers.ledger_history import MOST_OBJECTS
from dq_ledger.rules import patterns, ruleset, values, yaml_file

STATED = {
    "one file": yaml_file.MAX_BYTES,
    "nesting": yaml_file.MAX_DEPTH,
    "values in a file and its includes": yaml_file.MAX_VALUES,
    "included files": ruleset.MAX_FILES,
    "includes within includes": ruleset.MAX_INCLUDE_DEPTH,
    "rules in a ruleset": ruleset.MAX_RULES,
    "`values` of a rule": values.MAX_LISTED,
    "names in a list, such as `group_by`": values.MAX_NAMES,
    "a rule's or column's name": values.MAX_NAME,
    "a `pattern`": patterns.MAX_PATTERN,
    "a number": values.MAX_DIGITS,
    "a duration, here or anywhere": MAX_DURATION.days,
    "one `sql` or `where`, once rendered": MAX_SQL,
    "the time of one query": DEFAULT_TIMEOUT / timedelta(hours=1),
    "columns of a file, or fields of a batch": context.MOST_COLUMNS,
    "one CSV row": delimited.LONGEST_ROW,
    "one JSON record, or an object that wraps the records": json_records.LARGEST_RECORD / 2**30,
    "levels of a nested value": context.DEEPEST,
    "keys of a nested value": context.MOST_FIELDS,
    "runs in a window": policy.MAX_WINDOW,
    "levels of lineage": policy.MAX_DEPTH,
    "input versions in a lineage": ancestors.MAX_ANCESTORS,
    "one task run or decision": MAX_OBJECT_BYTES / 2**20,
    "objects that a history check reads": MOST_OBJECTS,
    "objects that a gate's backtest covers": policy.MAX_WINDOW,
    "objects searched for a check that overlapped a build": reads.RESULT_SEARCHED,
    "objects searched for a waiver's rule": waiving.SEARCHED,
    "slices of `by` within the lookback": MOST_SLICES,
    "loads in a profile or backtest": MOST_LOADS,
}


def test_the_page_states_the_limits_of_the_code():
    page = (Path(__file__).parents[1] / "docs/limits.md").read_text()
    rows = re.findall(r"^\| (.+?) \| ([\d,]+)", page, re.MULTILINE)
    assert {what: int(number.replace(",", "")) for what, number in rows} == STATED


@pytest.mark.parametrize("group", oversized.GROUPS)
def test_input_far_past_a_limit_is_refused_under_a_cap(group, tmp_path):
    ran = subprocess.run([sys.executable, oversized.__file__, group], cwd=tmp_path, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    _, cases = oversized.GROUPS[group]
    for (expected, _), said in zip(cases, json.loads(ran.stdout), strict=True):
        assert expected in said
        assert len(said) < 1000


def test_what_is_at_a_limit_is_taken(tmp_path):
    names = [f"{n}.yaml" for n in range(ruleset.MAX_FILES)]
    for name in names:
        (tmp_path / name).write_text("name: shared")
    rules = [{"name": "x" * values.MAX_NAME, "column": "a", "check": "accepted_values"}]
    rules[0]["values"] = list(range(values.MAX_LISTED))
    rules += [{"column": n + 1, "check": "unique"} for n in range(ruleset.MAX_RULES - 1)]
    include = [str(tmp_path / name) for name in (*names, names[0])]
    assert len(RuleSet(name="n", include=include, rules=rules).rules) == ruleset.MAX_RULES
    with pytest.raises(RuleError, match="10,000 rules"):
        RuleSet(name="n", rules=[*rules, {"column": "b", "check": "unique"}])


@pytest.mark.parametrize(("opening", "closing"), [("(", ")"), ("COALESCE(", ", 0)"), ("(SELECT ", ")")])
def test_sql_may_nest_twenty_levels(opening, closing):
    rule = {"check": "expression", "sql": f"a = {opening * 20}1{closing * 20}"}
    assert run_checks(RuleSet(name="n", rules=[rule]), [{"a": 1}, {"a": 2}]).results[0].observed == 1
