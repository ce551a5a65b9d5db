import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dq_ledger.errors import RuleError
from dq_ledger.rules.rule import CHECKS
from dq_ledger.rules.ruleset import RuleSet

CLEAN = "name: orders\nrules:\n  - column: größe\n    check: between\n    min: 0.5\n    description: '👍'\n"
RULE = "rules: [{column: %s, check: not_null}]\n"


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write_and_load(content, name="rules.yaml"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return RuleSet.from_file(name)

    return write_and_load


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "  \n\n"),
        f"# Orders\n---\n{CLEAN}...\n---\n",
        CLEAN.replace("0.5", "'0.5'"),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_rules(load, content):
    assert load(content) == load(CLEAN)


@pytest.mark.parametrize("indent", [None, "\t"])
def test_json_is_a_rule_file_too(load, indent):
    ruleset = load(CLEAN + r"    where: a = '\ud83d\udc4d'")
    assert load(json.dumps(ruleset.to_dict(), indent=indent), "rules.json") == ruleset


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("between", "betwen"), "rules.yaml:4: rule 'größe_betwen': unknown check 'betwen'; did you mean"),
        (CLEAN + "    condition:\n      leq: 1\n", "rules.yaml:8: rule 'größe_between': condition: unknown key 'leq'"),
        (CLEAN + "    min: 1\n", "rules.yaml:7: the key 'min' is also on line 5"),
        (CLEAN + "rule: []\n", "rules.yaml:7: unknown key 'rule'; did you mean 'rules'?"),
        (
            CLEAN + "  - {column: größe, check: between, max: 1}",
            "rules.yaml:7: two rules are named 'größe_between' (see rules.yaml:3)",
        ),
        (CLEAN.replace("0.5", "0,5"), "rules.yaml:5: rule 'größe_between': min: '0,5' is no number"),
        (CLEAN.replace("👍", "").encode("cp1252"), "rules.yaml:3: this is not UTF-8 text"),
        (CLEAN.replace("    min", "\tmin"), "indent with spaces, not tabs"),
        (CLEAN.replace("name: ", "name:\u00a0"), "no-break spaces"),
        (f"```yaml\n{CLEAN}```", "remove the ``` lines"),
        (CLEAN + '    where: "\\d"', "in single quotes"),
        (CLEAN + "    where: {{ ds }}", "rules.yaml:7: a key must be text; quote a value that starts with {{"),
        (CLEAN + "    where: !!python/name:os.system", "YAML tags"),
        (CLEAN + "    where: !<%c0%80> a", "an escape stands for no character"),
        ("rules: [{column: a, check: outliers, factor: %s}]" % ("9" * 310), "more than a double can hold"),
        ("rules: [{column: a, check: no_gaps, step: 1e999}]", "more than a double can hold"),
        (CLEAN.replace("orders", ""), "rules.yaml:1: name: a value is missing"),
        (CLEAN + "---\n" + CLEAN, "rules.yaml:8: a rule file holds one ruleset"),
        ("", "list the rules under 'rules:'"),
        ("rules: []", "there are no rules"),
        ("rules: " + "[" * 40, "nest 32 levels"),
        ("rules: " + "[" * 50_000, "nest"),
        ("rules: &a [*a]", "no anchor &a ends before this"),
        (
            "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 10}]\n" for n in range(12)),
            "each use of an alias",
        ),
        ("#" * 5_000_001, "may have 5,000,000 bytes"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_wrong_file_is_refused_with_its_line(load, content, message):
    with pytest.raises(RuleError) as error:
        load(content)
    assert message in str(error.value)


def test_a_missing_file_is_a_rule_error(tmp_path):
    with pytest.raises(RuleError, match=r"nope\.yaml: the rule file cannot be read"):
        RuleSet.from_file(tmp_path / "nope.yaml")


def test_anchors_share_keys(load):
    ruleset = load("rules:\n- &soft {column: a, check: not_null, severity: warn}\n- {<<: *soft, column: b}")
    assert [(rule.name, rule.severity) for rule in ruleset.rules] == [("a_not_null", "warn"), ("b_not_null", "warn")]


def test_included_rules_come_first_once_and_keep_their_owner(load, tmp_path):
    (tmp_path / "shared").mkdir()
    load("owner: platform\n" + RULE % "id", "shared/keys.yaml")
    load("include: keys.yaml\n" + RULE % "day", "shared/days.yaml")
    ruleset = load("owner: shop\ninclude: [shared/days.yaml, shared/keys.yaml]\n" + RULE % "total")
    assert [(rule.column, rule.owner) for rule in ruleset.rules] == [("id", "platform"), ("day", None), ("total", None)]
    assert (ruleset.name, ruleset.owner) == ("rules", "shop")


def test_includes_have_limits(load):
    with pytest.raises(RuleError, match=r"rules\.yaml:1: include: rules\.yaml includes itself"):
        load("include: rules.yaml")
    with pytest.raises(RuleError, match=r"there is no file nope\.yaml"):
        load("include: nope.yaml")
    load(RULE % "id", "0.yaml")
    for depth in range(1, 9):
        load(f"include: {depth - 1}.yaml", f"{depth}.yaml")
    with pytest.raises(RuleError, match="8 levels deep"):
        load("include: 8.yaml")


ODD = st.recursive(
    st.sampled_from(
        [None, True, 0, -1, 0.5, 10**500, 1e308, "", "a", "1h", "2024-01-01", "9999-12-31T23:59-05:00", "\0", "["]
    ),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["leq_to", "verdict", "self"]), inner, max_size=2)
    ),
    max_leaves=3,
)


@settings(max_examples=200)
@given(st.data())
def test_odd_values_load_or_raise_a_rule_error(load, data):
    check = data.draw(st.sampled_from(list(CHECKS.values())))
    keys = load(f"rules:\n- {check.example}").rules[0].to_dict()
    keys |= data.draw(
        st.dictionaries(st.sampled_from([*check.model_fields, "self", "cls"]), ODD, min_size=1, max_size=2)
    )
    with suppress(RuleError):
        ruleset = load(json.dumps({"rules": [keys]}))
        assert load(json.dumps(ruleset.to_dict(), allow_nan=False)) == ruleset


@settings(max_examples=150)
@given(st.integers(0, len(CLEAN)), st.text("&*!|>'\"%@`{}[]:,-?#\\ \t\n\0<a", max_size=4))
def test_damaged_text_loads_or_raises_a_rule_error(load, place, noise):
    with suppress(RuleError):
        assert load(CLEAN[:place] + noise + CLEAN[place:]).rules
