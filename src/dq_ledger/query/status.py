"""Keep each asset's scores. They follow from the asset's own chain, so they are worked out only if that changed."""

from glob import escape
from hashlib import sha256
from pathlib import Path

import duckdb
import orjson

from dq_ledger.ledger.layout import digest
from dq_ledger.query.database import literal, literals, script
from dq_ledger.query.snapshot import Snapshot

# The rows, and which chains they were made from.
ROWS, SOURCES = "status.rows", "status.sources"
_DEFINITION = digest(script("runs", "rolling", "status"))

Versions = dict[str, str]


def restore(database: duckdb.DuckDBPyConnection, folder: Path, snapshot: Snapshot) -> None:
    """Make the table `stored.status` in a new database, from what the folder has kept if that is sound."""
    rows, sources = folder / ROWS, folder / SOURCES
    seal, _, kept = sources.read_bytes().partition(b"\n") if sources.exists() else (b"", b"", b"")
    if rows.exists() and seal == _seal(rows, kept):
        scan = f"read_parquet({literal(escape(str(rows)))}, hive_partitioning = false)"
        database.execute(f"CREATE TABLE stored.status AS FROM {scan}")
        _update(database, folder, orjson.loads(kept), _versions(snapshot))
    else:
        database.execute("CREATE TABLE stored.status AS FROM stored.status_of(NULL)")
        _keep(database, folder, _versions(snapshot))
    database.execute(script("asset_status"))


def advance(database: duckdb.DuckDBPyConnection, folder: Path, before: Snapshot, after: Snapshot) -> None:
    """Take the table from one snapshot to the next, which the other tables already show."""
    _update(database, folder, _versions(before), _versions(after))


def _versions(snapshot: Snapshot) -> Versions:
    return {
        cursor.asset: f"{cursor.id} {cursor.first} {cursor.last} {cursor.hash} {cursor.damage}"
        for cursor in snapshot.cursors
        if cursor.stream == "runs"
    }


def _update(database: duckdb.DuckDBPyConnection, folder: Path, known: Versions, current: Versions) -> None:
    if changed := {asset for asset, _ in known.items() ^ current.items()}:
        assets = literals(changed)
        database.execute(
            f"CREATE OR REPLACE TABLE stored.status AS FROM stored.status WHERE asset NOT IN {assets} "
            f"UNION ALL FROM stored.status_of({assets})"
        )
        _keep(database, folder, current)


def _keep(database: duckdb.DuckDBPyConnection, folder: Path, versions: Versions) -> None:
    # The seal shows a write that was cut short.
    rows, sources, kept = folder / ROWS, folder / SOURCES, orjson.dumps(versions)
    database.execute(f"COPY stored.status TO {literal(rows)} (FORMAT parquet)")
    sources.write_bytes(_seal(rows, kept) + b"\n" + kept)
    for path in (rows, sources):
        path.chmod(0o600)


def _seal(rows: Path, kept: bytes) -> bytes:
    return sha256(_DEFINITION.encode() + kept + rows.read_bytes()).hexdigest().encode()
