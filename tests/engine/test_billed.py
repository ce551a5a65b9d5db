"""Where scans are billed, rules share two. The conformance suite shows that the results are the same."""

import pytest
import sqlglot
from sqlglot import exp
from support.engines import ruleset

from dq_ledger.engine.compile import request_of
from dq_ledger.engine.plan import QueryPlan
from dq_ledger.engine.sql.builder import Builder
from dq_ledger.engine.sql.dialects import DIALECTS
from dq_ledger.engine.sql.table import Rows, Table
from dq_ledger.rules.sql import Column

KINDS = {"id": "integer", "shop": "integer", "amount": "float", "tax": "decimal", "seen": "timestamp", "code": "text"}
ANY = {"condition": {"geq_to": 0}}
PLAIN = [
    *({"column": name, "check": check} for name in KINDS for check in ("not_null", "unique")),
    *({"column": name, "check": "between", "min": 0, "where": "id > 5"} for name in ("amount", "tax")),
    *({"columns": ["id", name], "check": "unique"} for name in ("amount", "code")),
    *({"column": name, "check": "references", "to": "shops", "to_where": "id > 0"} for name in ("id", "shop")),
    *({"column": "code", "check": "format", "format": name} for name in ("iban", "email")),
    {"column": "seen", "check": "freshness", "max_age": "1d"},
    {"check": "expression", "sql": "MAX(id) > 0"},
]
ORDERED = [
    *({"column": name, "check": "quantile", "q": 0.9, **ANY} for name in ("amount", "tax")),
    *({"column": name, "check": "outliers", "where": "shop = 1"} for name in ("amount", "tax")),
    *({"column": name, "check": "no_gaps", "step": step} for name, step in (("id", 1), ("seen", "1d"))),
]
GROUPED = [
    {"check": "row_count", "group_by": "shop", **ANY},
    {"column": "amount", "check": "outliers", "group_by": "code", "where": "id > 5"},
    {"column": "id", "check": "unique", "group_by": ["shop", "code"]},
]


@pytest.mark.parametrize("dialect", [each for each in DIALECTS if each.billed], ids=lambda each: each.name)
@pytest.mark.parametrize(
    ("rules", "scans"), [(PLAIN, 1), (PLAIN + GROUPED, 2), (PLAIN + ORDERED, 2), (PLAIN + ORDERED + GROUPED, 2)]
)
def test_rules_share_two_scans_that_prune_and_sort_no_whole_table(dialect, rules, scans):
    columns = tuple(Column(name, kind, kind) for name, kind in KINDS.items())
    orders, shops = (Table(dialect, name, name, columns) for name in ("orders", "shops"))
    rows = Rows(orders).where_written("day = 7")
    requests = [request_of(rule, rows, lambda *_: shops) for rule in ruleset(*rules).rules]
    plan = QueryPlan([{"rows": Builder(rows).count()}, *requests])
    trees = [sqlglot.parse_one(query.sql, read=dialect.sqlglot) for query in plan.queries]
    reads = [(table.name, table.parent_select) for tree in trees for table in tree.find_all(exp.Table)]
    assert [name for name, _ in reads].count("orders") == scans
    for name, select in reads:
        conditions = [each.sql() for each in select.args["where"].this.find_all(exp.EQ, exp.GT)]
        assert ("day = 7" if name == "orders" else "id > 0") in conditions
        assert not select.args.get("joins")
        assert not select.args["where"].find(exp.Or, exp.Case)
    for window in (window for tree in trees for window in tree.find_all(exp.Window)):
        keys = {column.name for key in window.args["partition_by"] for column in key.find_all(exp.Column)}
        of_counts = (
            window.parent_select.args["from_"].find(exp.Select).args.get("group") if keys == {"dq_set"} else None
        )
        assert of_counts or keys & {"amount", "code"}
