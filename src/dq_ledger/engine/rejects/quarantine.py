"""Write the rows that broke rules to a place of their own, which is never the ledger."""

import os
from collections.abc import Mapping, Sequence
from contextlib import closing
from tempfile import NamedTemporaryFile
from typing import IO, Any

from dq_ledger.engine.cancel import CancelledError
from dq_ledger.engine.files.filesystems import QUARANTINED
from dq_ledger.engine.rejects.drop_folder import DropFolder, cause_of, new_name
from dq_ledger.engine.result import MISSED, Evaluation
from dq_ledger.engine.sources.opening import Opened
from dq_ledger.errors import DQError
from dq_ledger.rules.checks.kinds import RowCheck
from dq_ledger.rules.checks.reconcile import is_by_key
from dq_ledger.rules.rule import DQRule

DEFAULT_LIMIT = 100_000


class Quarantine:
    """A folder for one check's failing rows. After `take`, `file` and `note` say what became of them.

    Raises `DQError` if the folder lies in the ledger, where no cell may ever be.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        *,
        limit: int | None = None,
        ledger: str | None = None,
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        self._folder = DropFolder("quarantine", folder, ledger, storage_options)
        if limit is not None and (not isinstance(limit, int) or limit < 1):
            raise DQError("the quarantine's limit must be a number of rows, 1 or more")
        self._limit = limit or DEFAULT_LIMIT
        self.file: str | None = None
        """Where the rows are, if any were written."""
        self.note: str | None = None
        """Why some or all of the failing rows are not there."""

    def take(self, data: Opened, evaluation: Evaluation) -> None:
        """Write the failing rows of the row checks that missed. Only a cancellation raises: results come first."""
        missed = [each.definition for each in evaluation.results if each.status in MISSED and evaluation.rows]
        if not (rules := [rule for rule in missed if isinstance(rule, RowCheck) or is_by_key(rule)]):
            return
        from dq_ledger.engine.rejects.failing import why_rows_unknown  # Checks without a quarantine need no pyarrow.

        notes = []
        try:
            reasons = [(rule, why_rows_unknown(data, rule)) for rule in rules]
            notes = [f"Not in the quarantine: {why}" for _, why in reasons if why]
            told = [rule for rule, why in reasons if not why]
            with NamedTemporaryFile(prefix="dq-") as written:
                if told and self._write(data, told, written):
                    self.file = self._folder.publish(written, new_name() + QUARANTINED)
        except CancelledError:
            raise
        except Exception as error:
            self.note = f"The failing rows were not written: {cause_of(error)}"
        self.note = ". ".join(filter(None, [self.note, *notes])) or None

    def _write(self, data: Opened, rules: Sequence[DQRule], target: IO[bytes]) -> int:
        from pyarrow.parquet import ParquetWriter  # Checks without a quarantine need not load it.

        from dq_ledger.engine.rejects import failing

        writer, count = None, 0
        try:
            with closing(failing.tables(data, rules, self._limit + 1)) as tables:
                for table in tables:
                    writer = writer or ParquetWriter(target, table.schema)
                    writer.write_table(table.slice(0, self._limit - count))
                    count += table.num_rows
        finally:
            if writer:
                writer.close()
        if count > self._limit:
            self.note = f"More rows fail than the {self._limit:,} that were written; raise the quarantine's limit"
        return count
