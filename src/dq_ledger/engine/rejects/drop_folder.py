"""A folder that rows are written to, which is never in the ledger."""

import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO, Any
from uuid import uuid4

from dq_ledger.base.redact import protocol_of, without_secrets
from dq_ledger.base.times import now
from dq_ledger.engine.files.filesystems import filesystem, reaching
from dq_ledger.errors import DQError

_SAME_STORE = {"s3a": "s3", "gcs": "gs", "abfss": "az", "abfs": "az"}


class DropFolder:
    """Raises `DQError` if the folder lies in the ledger, where no cell may ever be. `what` names it in messages."""

    def __init__(
        self, what: str, folder: str | os.PathLike[str], ledger: str | None, storage_options: Mapping[str, Any] | None
    ) -> None:
        if not isinstance(folder, str | os.PathLike) or not os.fspath(folder).strip():
            raise DQError(f"{what} must be a folder, or a URL such as s3://bucket/{what}")
        self._folder, self._storage_options = os.fspath(folder), storage_options or {}
        self._shown = without_secrets(self._folder)
        if ledger is not None and self.lies_in(ledger):
            raise DQError(
                f"the {what} {self._shown} lies in the ledger, which is permanent and must never hold data; "
                "choose a folder outside it"
            )

    def lies_in(self, location: str) -> bool:
        """Whether it is that folder, or below it."""
        return _place(self._folder).startswith(_place(location))

    def publish(self, written: IO[bytes], name: str) -> str:
        """Put a temporary file's bytes in the folder, whole or not at all. Returns where they are."""
        written.seek(0)
        with reaching(self._shown, "written"):
            fs, folder = filesystem(self._folder, self._storage_options)
            if protocol_of(self._folder) != "file":
                path = f"{folder.rstrip('/')}/{name}"
                if not hasattr(fs, "split_path"):  # An object store has no folders, and would make a bucket.
                    fs.makedirs(path.rpartition("/")[0], exist_ok=True)
                fs.put_file(written.name, path)
                return f"{self._shown.rstrip('/')}/{name}"
            target = Path(folder, name)
            for each in (Path(folder), target.parent):
                each.mkdir(0o700, parents=True, exist_ok=True)
            with NamedTemporaryFile(dir=target.parent, prefix=".", delete=False) as copy:  # Of mode 600.
                try:
                    shutil.copyfileobj(written, copy)
                    copy.flush()
                    os.fsync(copy.fileno())
                    return str(Path(copy.name).rename(target))
                finally:
                    Path(copy.name).unlink(missing_ok=True)


def new_name() -> str:
    """A name that sorts by time, and replaces no other."""
    return f"{now():%Y%m%dT%H%M%SZ}-{uuid4().hex}"


def cause_of(error: Exception) -> str:
    """Why rows were not written, in words that quote no cell and no secret."""
    cause = error if isinstance(error, DQError) else getattr(error, "strerror", None) or type(error).__name__
    return without_secrets(str(cause))


def _place(location: str) -> str:
    """One spelling for each folder, ending in a slash."""
    protocol, path = protocol_of(location), without_secrets(location).rpartition("://")[2]
    if protocol in ("file", "local"):
        return f"{Path(path).expanduser().resolve()}".rstrip("/") + "/"
    path = re.sub("@[^/]*", "", path, count=1) if protocol.startswith("abfs") else path
    return f"{_SAME_STORE.get(protocol, protocol)}://{os.path.normpath(path.strip('/'))}/"
