from xml.etree import ElementTree

from markdown_it import MarkdownIt

from dq_ledger import RuleSet, run_checks
from dq_ledger.cli.pull_requests import junit, markdown

ROWS = [{"id": 1}, {"id": 1}, {"id": None}]
ODD = "a|b \\| `c` <img src=x> @all [d](e) \x1b\n# f"
RULES = [
    {"name": "passes", "check": "row_count", "condition": {"geq_to": 1}},
    {"name": "warns", "column": "id", "check": "not_null", "severity": "warn"},
    {"name": "on_trial", "column": "id", "check": "not_null", "enforce": False},
    {"name": "unreviewed", "column": "id", "check": "not_null", "confidence": "observed"},
    {"name": ODD, "column": "id", "check": "unique"},
    {"name": "broken", "column": "absent", "check": "unique"},
]


def report(name="orders", rules=RULES, source=ROWS, **options):
    return run_checks(RuleSet(name=name, rules=rules), source, **options)


def test_a_case_fails_only_if_its_rule_blocks():
    root = ElementTree.fromstring(junit([report(), report("loose", fail_on="never")]))
    assert [[child.tag for child in case] for case in root[0]] == [
        [], ["system-out"], ["system-out"], ["skipped"], ["failure"], ["error"],
    ]  # fmt: skip
    assert root[0][4][0].get("message") == "1 of 3 rows fails"
    counts = [[each.get(key) for key in ("name", "tests", "failures", "errors")] for each in (root, *root)]
    assert counts == [["dq", "12", "1", "1"], ["orders", "6", "1", "1"], ["loose", "6", "0", "0"]]


def test_a_source_that_was_not_reached_never_looks_good(tmp_path):
    missing = report(rules=RULES[1:2], source=tmp_path / "absent.csv", fail_on="never")
    assert ElementTree.fromstring(junit([missing])).get("errors") == "1"
    assert "1 of 1 check blocked" in markdown([missing]) and "not checked" in markdown([missing])


def test_markdown_puts_what_blocks_first_and_keeps_names_as_text():
    text = markdown([report("fine", RULES[:1]), report()])
    page = ElementTree.fromstring(f"<p>{MarkdownIt().enable('table').render(text)}</p>")
    checks, missed = ([["".join(cell.itertext()) for cell in row] for row in body] for body in page.iter("tbody"))
    assert page.findtext("h3") == "Data quality: 1 of 2 checks blocked"
    assert [row[:2] for row in checks] == [["orders", "blocked"], ["fine", "passed"]]
    assert [row[2] for row in missed] == ["fail", "error", "warn", "fail (trial)"]
    assert missed[0][1].endswith("`c` <img src=x> @all [d](e) \\x1b # f") and page.find(".//a") is None


def test_markdown_fits_in_a_comment():
    text = markdown([report("n" * 400)] * 1000)
    assert len(text) < 65_536 and text.count(" more.") == 2


def test_dq_check_writes_both_whatever_its_verdict(dq, tmp_path):
    (tmp_path / "orders.yaml").write_text("rules: [{column: id, check: unique}]")
    (tmp_path / "orders.csv").write_text("id\n1\n1\n")
    files = ("--junit", tmp_path / "out/dq.xml", "--markdown", tmp_path / "out/dq.md")
    for source, status, count in (("orders.csv", 1, "failures"), ("absent.csv", 2, "errors")):
        assert dq("check", tmp_path / "orders.yaml", tmp_path / source, *files).status == status
        assert ElementTree.parse(tmp_path / "out/dq.xml").getroot().get(count) == "1"
        assert "1 of 1 check blocked" in (tmp_path / "out/dq.md").read_text()
