"""Fill the tables of open faults and taints, from the same fold that gates go by."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any

import duckdb
import orjson

from dq_ledger.base.times import now
from dq_ledger.errors import LedgerDamageError
from dq_ledger.ledger.ancestors import LineageTooLargeError, edges_now, edges_of, taint_of
from dq_ledger.ledger.ledger import Ledger
from dq_ledger.ledger.overdue import overdue
from dq_ledger.ledger.reader import Reader
from dq_ledger.ledger.runs import Fault
from dq_ledger.ledger.store import concurrently
from dq_ledger.query.database import emptying, literal
from dq_ledger.query.snapshot import Snapshot

Row = dict[str, Any]
_SAME = {"owner", "since", "dag_id", "run_id", "task_id", "map_index", "ruleset", "as_of", "position", "id"}
_SAME |= {"observed", "expected", "message", "response"}
_ARRIVAL = {"asset", "data_as_of", "overdue_at"}


class FaultTables:
    """They change with the ledger, and when a waiver expires, a check passes its deadline or an asset is overdue."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._snapshot: Snapshot | None = None
        self._until: datetime | None = None
        self._reader = Reader(ledger)

    def fill(self, database: duckdb.DuckDBPyConnection, snapshot: Snapshot, *, again: bool = False) -> None:
        """Bring the tables up to the snapshot. `again` fills a new database even if nothing has changed."""
        moment = now()
        if not again and snapshot == self._snapshot and (self._until is None or moment < self._until):
            return
        runs = [cursor for cursor in snapshot.cursors if cursor.stream == "runs"]
        waivers = {cursor.asset: cursor.last for cursor in snapshot.cursors if cursor.stream == "waivers"}
        known = {(each.asset, each.last, each.hash) for each in self._snapshot.cursors} if self._snapshot else set()
        unchanged = [cursor.asset for cursor in runs if (cursor.asset, cursor.last, cursor.hash) in known]
        reader = Reader(self._ledger, waivers, {cursor.asset: cursor.last for cursor in runs})
        reader.take_histories(self._reader, unchanged)
        due = {cursor.asset: cursor.overdue_at for cursor in runs if cursor.overdue_at}
        late = {asset for asset, at in due.items() if at < moment}
        assets = [cursor.asset for cursor in runs if (cursor.unclean or cursor.asset in late) and not cursor.damage]
        found = concurrently(self._ledger.store, lambda asset: _open_faults(reader, asset, moment), assets)
        faults = [
            row
            for asset, its in zip(assets, found, strict=True)
            for fault in its
            for row in _rows(asset, fault, moment)
        ]
        taints = [row for asset, its in zip(assets, found, strict=True) for row in _taints(reader, asset, its, moment)]
        with database.cursor() as loader:
            loads = [_loading(loader, "stored.faults", faults), _loading(loader, "stored.taints", taints)]
            arrivals = [each.model_dump(mode="json", include=_ARRIVAL) for each in runs]
            loads.append(_loading(loader, "stored.arrivals", arrivals))
            loader.execute(";".join(["BEGIN", *loads, "COMMIT"]))
        deadlines = (fault.deadline for its in found for fault in its)
        expiries = (waiver.expires_at for asset in waivers for waiver in _waivers(reader, asset, moment))
        turns = (*deadlines, *expiries, *due.values())
        self._until = min((each for each in turns if each and each >= moment), default=None)
        self._snapshot, self._reader = snapshot, reader


def _waivers(reader: Reader, asset: str, moment: datetime) -> Iterator[Any]:
    with suppress(LedgerDamageError):
        yield from reader.waivers(asset, moment)


def _open_faults(reader: Reader, asset: str, moment: datetime) -> list[Fault]:
    history, faults = reader.history(asset), []
    # Damage is in the view of that name. Waivers that cannot be read waive nothing.
    with suppress(LedgerDamageError):
        faults = [*history.faults(history.head).values(), *overdue(history.carry(history.head), moment)]
        faults = reader.unwaived(asset, faults, moment)
    return faults


def _rows(asset: str, fault: Fault, moment: datetime) -> Iterator[Row]:
    if fault.kind != "tainted":
        row = fault.model_dump(mode="json", include=_SAME) | {"asset": asset, "kind": fault.kind_at(moment)}
        row |= {"slice": str(fault.slice), "partition": fault.slice.partition, "blocks": fault.kind != "failed"}
        row |= {"closes_gates": fault.closes_gates(moment)}
        yield from (row | {"rule": fault.rule or uid, "rule_uid": uid} for uid in fault.rules or [None])


def _taints(reader: Reader, asset: str, faults: list[Fault], moment: datetime) -> Iterator[Row]:
    """The faults behind an asset that would close a gate with `upstream=True`."""
    history, rows = reader.history(asset), {}
    try:
        carry = history.carry(history.head)
        edges = edges_now(reader, asset, carry, moment) if carry.view else edges_of(carry, faults)
        for ancestor, fault in taint_of(reader, asset, edges, moment):
            row: Row = {"asset": asset, "upstream": ancestor.pin.asset, "path": ancestor.path}
            if fault is None:
                rows[ancestor.pin.asset, ""] = row | {"kind": "lost" if ancestor.seen is None else "running"}
            elif fault.kind != "failed":
                told = fault.model_dump(include={"rule", "owner", "dag_id", "run_id", "id"})
                rows.setdefault((ancestor.pin.asset, fault.id), row | told | {"kind": fault.kind_at(moment)})
    except (LedgerDamageError, LineageTooLargeError):
        rows[asset, ""] = {"asset": asset, "upstream": asset, "path": [asset], "kind": "lost"}
    yield from rows.values()


def _loading(database: duckdb.DuckDBPyConnection, table: str, rows: list[Row]) -> str:
    if not rows:
        return emptying(table)
    shape = orjson.dumps([{name: kind for name, kind, *_ in database.execute(f"DESCRIBE {table}").fetchall()}]).decode()
    parsed = f"from_json({literal(orjson.dumps(rows).decode())}, {literal(shape)})"
    return f"CREATE OR REPLACE TABLE {table} AS SELECT row.* FROM (SELECT unnest({parsed}) AS row)"
