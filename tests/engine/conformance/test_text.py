import pytest
from support import check_oracle as oracle

# For each format: text that is of it, and text that is not.
FORMATS = {
    "email": (
        ["a@b.de", "o'neil+x@mail.example.org"],
        ["a@b", "a b@c.de", "a..b@c.de", "@c.de", "a@b.de\n", "a@-b.de"],
    ),
    "uuid": (
        ["123e4567-e89b-12D3-a456-426614174000"],
        ["123e4567e89b12d3a456426614174000", "g23e4567-e89b-12d3-a456-426614174000"],
    ),
    "url": (
        ["https://a.de", "s3://b/k?x=1#y", "http://u:p@[::1]:80/"],
        ["a.de", "http://", "http://a b", "http://a:x"],
    ),
    "ipv4": (["0.0.0.0", "255.1.20.199"], ["256.1.1.1", "1.1.1", "01.1.1.1", "1.1.1.1 "]),
    "iban": (
        ["DE89370400440532013000", "GB82 WEST 1234 5698 7654 32", "MT84MALT011000012345MTLCAST001S"],
        ["DE88370400440532013000", "de89370400440532013000", "DE89", "?", ""],
    ),
    "date": (
        ["2024-02-29", "2000-02-29", "1999-12-31"],
        ["2023-02-29", "1900-02-29", "2024-04-31", "0000-01-01", "2024-1-1"],
    ),
    "timestamp": (
        ["2024-01-31T23:59:59.5Z", "2024-01-31 06:00", "2024-01-31T06:00:00-05:00"],
        ["2024-01-31", "2024-01-31T24:00:00"],
    ),
    "integer": (["0", "-12", "+007"], ["1.0", "", "1e3", "٣", "1\n"]),
    "number": (["1", "-1.5", ".5", "2e-3"], ["1,5", "NaN", "1.2.3", "-", " 1"]),
    "json": (
        ['{"a": [1, -2.5e3, {"b": null}], "c": "\\"]"}', "[]", '"x"', " 1 ", "true", '["NaN", "\\",]"]'],
        [
            "{a: 1}",
            "[1 2]",
            '{"a"}',
            "{1: 2}",
            "[",
            "x",
            "[01]",
            "1 2",
            "",
            "[1,]",
            '{"a": 1, }',
            "NaN",
            "[-Infinity]",
            *("1.", "[1e]", "-", '"\\x"'),
        ],
    ),
}

# For each pattern: text in which it is found, and text in which it is not.
PATTERNS = {
    r"^\d+\.\d+$": (["1.5"], ["1x5", "1.5\n", "٣.٣", "x\n1.5"]),
    "^[A-Z]+$": (["AB"], ["a", "Ä"]),
    r"\bcat\b": (["a cat."], ["cats"]),
    "a.b": (["a\rb", "a😀b"], ["a\nb"]),
    "(?s)a.b": (["a\nb"], ["ab"]),
    r"^[\w\-]+\s\S$": (["a-_\t!"], ["ä x"]),
    "^[[:upper:]][^][]$": (["Ab"], ["A]", "A[", "ab"]),
    "(?i)^größe$": (["GRÖßE"], ["grosse"]),
    r"(?i)^[^\W]$": (["k", "K", "_"], ["\u212a", "\u017f", "ä", "-"]),
    r"^[\D][\S][a\W]$": (["äa😀", "-!^"], ["1a-", "a -", "aab"]),
    "(?i)^[a-cä-ö+-]k[^x]$": (["BKy", "Ök😀", "-ky"], ["dky", ",ky", "akX", "a\u212ay"]),
    "^a(?i:b(c))d$": (["aBCd"], ["Abcd", "abcD"]),
    r"x\b|^\B$": (["xä", "x", ""], ["xy", "y"]),
    r"^[\d\s-()]+$": (["(0) 1-2"], ["1 #", "1!"]),
    r"^[\w-.]+$": (["a-b.c"], ["a/b"]),
    "^[a&&b]$": (["&"], ["c"]),
    r"^(?P<n>x){,2}\x2e\u00e4$": (["xx.ä"], ["xxx.ä", "x-ä"]),
    "^(%s|:x|[?]|[$][{]x[}]|')$": (["%s", ":x", "?", "'"], ["x"]),
}


def failures(engine, cases, rule_of):
    """The text that each rule judges wrongly."""
    rows = [
        (n, int(good), text)
        for n, pair in enumerate(cases.values())
        for good in (True, False)
        for text in pair[not good]
    ]
    table = engine.table({"n": "int", "good": "int", "x": "text"}, rows)
    rules = [
        {"column": "x", "where": f"n = {n} AND good = {good}"} | rule_of(key)
        for n, key in enumerate(cases)
        for good in (1, 0)
    ]
    expected = [count for _, bad in cases.values() for count in (0, len(bad))]
    return [
        (rule, seen)
        for rule, seen, right in zip(rules, engine.observe(table, *rules), expected, strict=True)
        if seen != right
    ]


def test_formats_mean_the_same_on_every_engine(engine):
    formats = {name: cases for name, cases in FORMATS.items() if name != "json" or engine.dialect.is_json}
    assert failures(engine, formats, lambda name: {"check": "format", "format": name}) == []


def test_patterns_mean_the_same_on_every_engine(engine):
    assert failures(engine, PATTERNS, lambda pattern: {"check": "matches", "pattern": pattern}) == []


@pytest.mark.parametrize("name", oracle.FORMATS)
def test_python_agrees_with_the_examples_of_formats(name):
    good, bad = FORMATS[name]
    assert [text for text in good + bad if oracle.FORMATS[name](text)] == good


def test_long_text_that_differs_only_at_its_end_is_different(engine):
    table = engine.table({"x": "long", "n": "int"}, [("a" * 70_000 + end, 1) for end in "bc"])
    rules = [{"column": "x", "check": "unique"}, {"columns": ["x", "n"], "check": "unique"}]
    assert engine.observe(table, *rules, rules[1] | {"group_by": "n"}) == [0, 0, 0]


def test_a_path_leads_into_json(engine):
    documents = ['{"a": {"b c": 5}, "tags": ["x"], "ok": true}', '{"a": {"b c": "oops"}, "tags": [], "ok": false}']
    table = engine.table({"doc": "json"}, [*documents, '{"a": {"b c": null}, "tags": ["y"]}', '{"a": null}', None])
    rules = [
        {"column": "doc.a", "check": "not_null"},
        {"column": "doc.a.b c", "check": "not_null"},
        {"column": "doc.a.b c", "check": "between", "min": 1},
        {"column": "doc.tags[0]", "check": "accepted_values", "values": ["x"]},
        {"column": "doc.ok", "check": "accepted_values", "values": [True]},
    ]
    assert engine.observe(table, *rules) == [2, 3, 1, 1, 1]


def test_a_path_into_text_that_is_not_json_is_an_error(engine):
    table = engine.table({"x": "text"}, ['{"a": 1}', "secret"])
    rule = {"column": "x.a", "check": "between", "min": 0}
    broken, sound = engine.evaluate(table, rule, rule | {"where": "x <> 'secret'"}).results
    assert (broken.status, sound.status) == ("error", "pass")
    assert "secret" not in broken.message


def test_the_padding_of_char_is_no_part_of_its_value(engine):
    rules = [{"check": "length", "max": 2}, {"check": "matches", "pattern": "^ab$"}]
    rules += [{"check": "forbidden_values", "values": ["ab"]}]
    table = engine.table({"x": "char"}, ["ab", "ab", "abcde"])
    assert engine.observe(table, *({"column": "x"} | rule for rule in rules)) == [1, 1, 2]


def test_a_pattern_that_an_engine_gives_up_on_does_not_pass(engine):
    table = engine.table({"x": "text"}, ["a" * (40 if engine.name == "mysql" else 9) + "!"])
    (outcome,) = engine.evaluate(table, {"column": "x", "check": "not_matches", "pattern": "^(a|aa)+$|!"}).results
    assert outcome.status == ("error" if engine.name == "mysql" else "fail")


def test_blank_text_is_found_in_a_column_that_declares_another_type(sqlite):
    table = sqlite.table({"n": "int", "d": "date"}, [(1, "2024-01-01"), ("", " "), (None, None)])
    assert sqlite.observe(table, *({"column": name, "check": "not_blank"} for name in "nd")) == [2, 2]


def test_truth_values_may_be_listed_as_a_rule_file_spells_them(engine):
    rules = [{"check": "forbidden_values", "values": ["true"]}, {"check": "accepted_values", "values": ["FALSE"]}]
    table = engine.table({"x": "bool"}, [True, False, False])
    assert engine.observe(table, *({"column": "x"} | rule for rule in rules)) == [1, 1]
