"""List the files of a path or of a Delta or Iceberg table, each with a hash that changes when it is rewritten."""

import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any
from uuid import uuid4

from dq_ledger.engine.files.context import reader_options
from dq_ledger.engine.files.listing import Listing, find
from dq_ledger.engine.lakes.lake import LiveFiles, open_lake
from dq_ledger.engine.slices.slicing import DAY, day_named
from dq_ledger.errors import SourceError
from dq_ledger.ledger.layout import digest

# What each filesystem calls the time, or the version, of a file's last write.
_WRITTEN = ("mtime", "ETag", "etag", "generation", "LastModified", "last_modified", "Last-Modified", "created")


@dataclass(frozen=True)
class FileVersions:
    """Some files as they were at one moment."""

    files: Listing | LiveFiles
    marks: dict[str, str]
    """By path."""

    def only(self, paths: Collection[str]) -> Listing | LiveFiles:
        """Only these files. If that leaves none, one is kept so that the table still has its columns."""
        listed: Any = self.files
        some: Listing | LiveFiles = replace(
            listed, files=[file for file in listed.files if file.path in paths] or listed.files[-1:]
        )
        return some


def stored(source: Any, by: str, since: datetime | None, options: Mapping[str, Any]) -> FileVersions:
    """The source's files, less those whose folder or partition shows that they are older than `since`."""
    is_older, storage_options = _older_than(by, since), options.get("storage_options") or {}
    if lake := open_lake(source, storage_options):
        live = [file for file in lake.live_files() if not is_older(file.partition)]
        schema = _mark(lake.schema_version)
        marks = {file.path: _mark(file.path, file.size, schema, *file.deletes) for file in live}
        return FileVersions(LiveFiles(lake, live), marks)
    location, given = os.fspath(source), reader_options(options.get("reader")).format
    try:
        listing = find(location, storage_options, given, is_older)
    except SourceError:
        listing = find(location, storage_options, given)  # All are older, or else this says what is wrong.
    marks = {}
    for file in listing.files:
        entry = listing.entries.get(file.path) or listing.fs.info(file.path)
        # A file that does not say when it was written may always have changed.
        written = next((entry[key] for key in _WRITTEN if entry.get(key)), uuid4())
        marks[file.path] = _mark(file.name, entry.get("size"), written)
    return FileVersions(listing, marks)


def _mark(*parts: object) -> str:
    return digest(*map(str, parts))[:12]


def _older_than(by: str, since: datetime | None) -> Callable[[Mapping[str, Any]], bool]:
    """A test of whether a partition's keys name a day before `since`. It runs on every folder, so it must be quick."""
    names = [name.strip() for name in by.split(",")]
    in_parts = [name.lower() for name in names] == ["year", "month", "day"]
    first = since and since - DAY  # A day to spare, for any time zone.

    def is_older(keys: Mapping[str, Any]) -> bool:
        text = "-".join(str(keys.get(name)).zfill(2) for name in names) if in_parts else str(keys.get(names[0]))
        return bool(first and (day_named(text) or first) < first)

    return is_older
