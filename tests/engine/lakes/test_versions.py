"""The version that was read can be seen afterwards."""

import pyarrow as pa
from support.lakes import Iceberg

from dq_ledger import Ledger, connect, profile, run_checks, screen
from dq_ledger.authoring.profile_text import describe


def test_reports_and_sql_show_the_version(tmp_path):
    lake, ledger = Iceberg(tmp_path, pa.table({"id": [1, 2]})), Ledger(tmp_path / "ledger")
    version = str(lake.table.current_snapshot().snapshot_id)
    rules = {"name": "orders", "rules": [{"column": "id", "check": "unique"}]}
    run_checks(rules, lake.path, asset="orders", ledger=ledger)
    run_checks(rules, [{"id": 1}], asset="rows", ledger=ledger)
    screened = screen(lake.path, "orders", ledger=ledger)
    assert screened.table_version == version
    assert f"Version of the table: {version}" in str(screened)
    assert describe(profile(lake.path)).startswith(f"2 rows, 1 column, in version {version} of the table\n")
    recorded = connect(ledger).sql("SELECT asset, table_version FROM task_runs").fetchall()
    assert dict(recorded) == {"orders": version, "rows": None, "source/orders": version}
