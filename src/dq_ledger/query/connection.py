"""The ledger as a DuckDB connection, or as a DuckDB file for notebooks and BI tools."""

import os
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from glob import escape
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock

import duckdb

from dq_ledger.errors import DQError, LedgerError
from dq_ledger.ledger.ledger import Ledger, LedgerLike, as_ledger, find_ledger
from dq_ledger.query import cache, status
from dq_ledger.query.database import empty_tables, emptying, literal, script, view_names
from dq_ledger.query.faults import FaultTables
from dq_ledger.query.parts import is_small, scan
from dq_ledger.query.rows import TABLES
from dq_ledger.query.snapshot import Snapshot


class LedgerDamageWarning(UserWarning):
    """The views lack part of an asset's history. The `ledger_damage` view says which."""


def connect(ledger: LedgerLike = None) -> duckdb.DuckDBPyConnection:
    """Open a DuckDB connection with SQL views of the ledger as it is now.

    It gives a `LedgerDamageWarning` for each asset whose history is damaged.

    Args:
        ledger: A `Ledger`, a folder or a URL. By default, the one in DQ_LEDGER, or else Airflow's.

    Examples:
        >>> report = run_checks("orders.yaml", "orders.parquet", asset="orders", ledger="ledger")
        >>> connect("ledger").sql("SELECT asset, status FROM asset_status").fetchall()
        [('orders', 'pass')]
    """
    views = Views(find_ledger(ledger))
    connection = views.connection()
    for damage in views.damage:
        warnings.warn(damage, LedgerDamageWarning, stacklevel=2)
    return connection


class Views:
    """A ledger's views for a process that asks again and again, from any thread.

    Each connection has all that was appended before it. The look for damage, expiry and replacement costs more than
    that, and is made at most once in `recheck_seconds`.
    """

    def __init__(self, ledger: Ledger | str | os.PathLike[str], recheck_seconds: float = 60) -> None:
        self.ledger = as_ledger(ledger)
        self._recheck_seconds, self._recheck_at = recheck_seconds, 0.0
        self._snapshot = Snapshot()
        self._database: duckdb.DuckDBPyConnection | None = None
        self._folder: Path | None = None
        self._faults = FaultTables(self.ledger)
        self._lock = Lock()

    @property
    def damage(self) -> list[str]:
        """One line for each chain that was damaged at the latest connection."""
        return self._snapshot.damage

    def connection(self) -> duckdb.DuckDBPyConnection:
        """Catch up, and connect. All connections share one database, so earlier ones move on with it."""
        with self._lock:
            if not self.ledger.location.startswith("memory://"):
                try:
                    return self._connect(cache.home_folder(self.ledger))
                except (OSError, duckdb.IOException):
                    pass  # There is no home, it cannot be written, or the cache was deleted under us.
            try:
                return self._connect(cache.scratch_folder(self.ledger))
            except (OSError, duckdb.IOException) as error:
                raise LedgerError(
                    f"the views need a folder for their cache ({error}); set XDG_CACHE_HOME to one that has room"
                ) from None

    def _connect(self, folder: Path) -> duckdb.DuckDBPyConnection:
        quick = time.monotonic() < self._recheck_at
        if self._database is None or folder != self._folder:
            self._database, self._snapshot = self._open(folder, quick)
            self._folder = folder
            self._faults.fill(self._database, self._snapshot, again=True)
        else:
            with cache.caught_up(self.ledger, folder, quick=quick, host=self._database) as snapshot:
                if snapshot != self._snapshot:
                    with self._database.cursor() as loader:
                        loader.execute(f"BEGIN; {_loading(folder, snapshot, self._snapshot)}")
                        status.advance(loader, folder, self._snapshot, snapshot)
                        loader.execute("COMMIT")
                self._snapshot = snapshot
            self._faults.fill(self._database, snapshot)
        if not quick:
            self._recheck_at = time.monotonic() + self._recheck_seconds
        return self._database.cursor()

    def _open(self, folder: Path, quick: bool) -> tuple[duckdb.DuckDBPyConnection, Snapshot]:
        with ThreadPoolExecutor(1) as beside:
            # DuckDB makes the views on another core while the ledger is read.
            making = beside.submit(_empty_views, folder)
            with cache.caught_up(self.ledger, folder, quick=quick) as snapshot:
                database = making.result().execute(_loading(folder, snapshot, Snapshot()))
                status.restore(database, folder, snapshot)
        return database, snapshot


def _empty_views(folder: Path) -> duckdb.DuckDBPyConnection:
    stored = "".join(f"CREATE VIEW stored.{table} AS FROM held.{table};" for table in TABLES)
    views = script("runs", "rolling", "scores", "gates", "status")
    return empty_tables(folder).execute(f"SET GLOBAL parquet_metadata_cache = true; {stored} {views}")


def _loading(folder: Path, snapshot: Snapshot, loaded: Snapshot) -> str:
    """The SQL that takes the stored tables from the loaded snapshot to this one."""
    statements = [
        emptying("stored.chains"),
        f"COPY stored.chains FROM {literal(escape(str(folder / cache.SNAPSHOT)))} (FORMAT json)",
        "DELETE FROM stored.chains WHERE id IS NULL",  # The lines before the cursors.
    ]
    for table in TABLES:
        parts = snapshot.parts_of(table)
        if parts == loaded.parts_of(table):
            continue
        small, large = ([part for part in parts if is_small(part.name) is wanted] for wanted in (True, False))
        if loaded.parts_of(table):
            statements.append(emptying(f"held.{table}"))
        if small:
            statements.append(f"INSERT INTO held.{table} FROM {scan(folder, small)}")
        on_disk = f" UNION ALL FROM {scan(folder, large)}" if large else ""
        statements.append(f"CREATE OR REPLACE VIEW stored.{table} AS FROM held.{table}{on_disk}")
    return ";".join(statements)


def export(connection: duckdb.DuckDBPyConnection, path: Path, *, replace: bool = False) -> None:
    """Write a file that needs neither the ledger nor this package. It appears whole, or not at all."""
    if path.exists() and not replace:
        raise DQError(f"{path} exists; give --replace to write over it, or another file")
    if Path(f"{path}.wal").exists():
        raise DQError(f"{path} has changes in {path}.wal; close the program that has it open, or give another file")
    try:
        with TemporaryDirectory(dir=path.parent, prefix=".dq-export-") as folder:
            draft = Path(folder, "export.duckdb")
            copies = "".join(f"CREATE TABLE export.{view} AS FROM {view};" for view in view_names(connection))
            connection.execute(f"ATTACH {literal(draft)} AS export; {copies} DETACH export")
            with duckdb.connect(draft) as file:
                file.execute("CREATE SCHEMA stored;" + script("rolling"))
            draft.replace(path)
    except (OSError, duckdb.IOException) as error:
        cause = getattr(error, "strerror", None) or error
        raise DQError(f"{path} cannot be written: {cause}; give a file in a folder that you may write") from None
