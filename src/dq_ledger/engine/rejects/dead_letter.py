"""Keep a copy of a blocked batch, so that it can be repaired and sent again."""

import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from tempfile import NamedTemporaryFile
from typing import IO, Any

from dq_ledger.base.redact import without_secrets
from dq_ledger.engine.files.filesystems import filesystem, reaching
from dq_ledger.engine.lakes.lake import open_lake
from dq_ledger.engine.rejects.drop_folder import DropFolder, cause_of, new_name
from dq_ledger.errors import DQError, SourceError


class BrokenOffError(SourceError):
    """An iterator raised an exception. That may quote a cell, so it is chained and not put in the message."""

    def __init__(self, cause: Exception, given: Any) -> None:
        super().__init__(f"the batch broke off after {len(given):,} rows ({type(cause).__name__})")
        self.given = given


class DeadLetter:
    """A folder for one blocked batch. After `take`, `path` says where it is, or `note` why it is not there."""

    def __init__(
        self,
        folder: str | os.PathLike[str],
        *,
        ledger: str | None = None,
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        self._folder = DropFolder("dead_letter", folder, ledger, storage_options)
        self.path: str | None = None
        self.note: str | None = None

    def hold(self, data: Any, table: str | None = None) -> Any:
        """The data in a form that can be read twice: once to check it, and once to write it."""
        if table is not None or type(data).__module__.startswith("pyspark"):
            raise DQError("a dead letter takes files, frames and dicts; for a table's failing rows, use quarantine")
        return held(data)

    def take(self, data: Any, options: Mapping[str, Any]) -> None:
        """Write the batch. `options` are those that it was read with. It raises nothing: the verdict comes first."""
        try:
            if open_lake(data, options.get("storage_options")):
                raise DQError("a Delta or Iceberg table keeps its own versions; for its failing rows, use quarantine")
            if isinstance(data, str | os.PathLike):
                self.path = self._copy(os.fspath(data), options)
                return
            with NamedTemporaryFile(prefix="dq-") as written:
                name, rows = new_name(), _as_rows(data)
                if rows is None:
                    _write_frame(data, written)
                    self.path = self._folder.publish(written, f"{name}.parquet")
                else:
                    self.path = self._publish_rows(rows, written, f"{name}.jsonl")
        except Exception as error:
            self.note = f"The dead letter was not written: {cause_of(error)}"

    def _publish_rows(self, rows: Sequence[Any], written: IO[bytes], name: str) -> str:
        from dq_ledger.engine.rejects.row_files import write_rows

        if types := write_rows(rows, written):
            with NamedTemporaryFile(prefix="dq-") as beside:
                beside.write(types)
                self._folder.publish(beside, _types_of(name))
        return self._folder.publish(written, name)

    def _copy(self, location: str, options: Mapping[str, Any]) -> str:
        """Files keep their bytes, their names and their Hive folders, in a new folder."""
        from dq_ledger.engine.files.listing import find

        listing = find(location, options.get("storage_options") or {}, (options.get("reader") or {}).get("format"))
        # Readers pass over a folder that starts with an underscore, so the copy is no part of the next batch.
        folder = "_" * self._folder.lies_in(re.sub(r"[^/]*[*?\[].*", "", location)) + new_name()
        for file in listing.files:
            name = file.path.partition("?")[0].rpartition("/")[2] if file.name == listing.location else file.name
            with NamedTemporaryFile(prefix="dq-") as written, listing.fs.open(file.path, "rb") as original:
                shutil.copyfileobj(original, written)
                path = self._folder.publish(written, f"{folder}/{name}")
        return path if file.name == listing.location else path.removesuffix(f"/{name}")


def read_dead_letter(path: str | os.PathLike[str], *, storage_options: Mapping[str, Any] | None = None) -> list[Any]:
    """Read the rows of a `.jsonl` dead letter, with their times, decimals and bytes as they were given.

    Args:
        path: The dead letter's path or URL, as in a report's `dead_letter`.
        storage_options: fsspec's options, such as credentials, for a URL.

    Examples:
        >>> report = screen([{"id": 1, "email": None}], source="signups", dead_letter="dead")
        >>> read_dead_letter(report.dead_letter)
        [{'id': 1, 'email': None}]
    """
    from dq_ledger.engine.rejects.row_files import read_rows

    shown = without_secrets(location := os.fspath(path))
    if not location.endswith(".jsonl"):
        raise DQError(f"{shown} is no .jsonl dead letter; files and Parquet need no more than their own readers")
    with reaching(shown, "read"):
        fs, file = filesystem(location, storage_options or {})
        types = fs.cat_file(_types_of(file)) if fs.exists(_types_of(file)) else None
        return read_rows(fs.cat_file(file).splitlines(), types)


def held(data: Any) -> Any:
    """The data, read into memory if it is an iterator that can be read only once. Raises `BrokenOffError`."""
    if hasattr(data, "__arrow_c_stream__") and not hasattr(data, "__len__") and not hasattr(data, "collect"):
        import pyarrow as pa

        reader = data if isinstance(data, pa.RecordBatchReader) else pa.RecordBatchReader.from_stream(data)
        return _drained(reader, lambda batches: pa.Table.from_batches(batches, reader.schema))
    is_frame = hasattr(data, "__arrow_c_stream__") or hasattr(data, "columns")
    is_whole = is_frame or isinstance(data, list | tuple | str | bytes | Mapping) or hasattr(data, "read")
    return _drained(data, list) if isinstance(data, Iterable) and not is_whole else data


def _drained(parts: Iterable[Any], join: Callable[[list[Any]], Any]) -> Any:
    given: list[Any] = []
    try:
        given.extend(parts)
    except Exception as error:
        raise BrokenOffError(error, join(given)) from error
    return join(given)


def _types_of(path: str) -> str:
    """The note beside a file of rows. Readers pass over a name that starts with an underscore."""
    return re.sub(r"([^/]*)\.jsonl$", r"_\1.types", path)


def _as_rows(data: Any) -> Sequence[Any] | None:
    """None for a frame that Parquet can hold."""
    from dq_ledger.engine.sources.frames import library_of

    if isinstance(data, Mapping):
        columns = data.values()
        if all(isinstance(each, list | tuple) for each in columns) and len(set(map(len, columns))) == 1:
            return [dict(zip(data, row, strict=True)) for row in zip(*columns, strict=True)]
        return [data]
    if library_of(data) == "pandas" and data.ndim == 2 and data.columns.is_unique and _is_mixed(data):
        named = [name for name in data.index.names if name is not None and name not in data.columns]
        return list((data.reset_index(named) if named else data).to_dict("records"))
    return data if isinstance(data, list | tuple) else None


def _is_mixed(frame: Any) -> bool:
    """Whether a column of a pandas frame has values of several types, which is often why it is blocked."""
    return any(len(set(map(type, each.dropna()))) > 1 for _, each in frame.items() if each.dtype == object)


def _write_frame(frame: Any, target: IO[bytes]) -> None:
    from pyarrow.parquet import ParquetWriter

    from dq_ledger.engine.sources.frames import to_arrow

    arrow = to_arrow(frame)
    batches: Iterator[Any] = arrow.to_batches() if hasattr(arrow, "to_batches") else arrow
    with ParquetWriter(target, arrow.schema) as writer:
        for batch in batches:
            writer.write_batch(batch)
