"""A Delta table, through deltalake."""

import json
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any, Self
from urllib.parse import unquote

import pyarrow as pa
from deltalake import DeltaTable
from fsspec.asyn import sync

from dq_ledger.base.redact import source_address
from dq_ledger.engine.files.filesystems import is_local
from dq_ledger.engine.lakes.lake import Bounds, Lake, LiveFile, field_id, local_path
from dq_ledger.errors import SourceError

# A feature that is not here may change what the files mean.
_UNDERSTOOD = {
    *("columnMapping", "deletionVectors", "timestampNtz", "v2Checkpoint", "vacuumProtocolCheck", "catalogManaged"),
    *("typeWidening", "typeWidening-preview", "variantType", "variantType-preview"),
}
_LAST_CHARACTER = "\U0010ffff"


class Delta(Lake):
    def __init__(self, table: DeltaTable, shown: str | None = None) -> None:
        self._table, self._root = table, table.table_uri.rstrip("/") + "/"
        self.shown = shown or source_address(self._location(""))
        if unknown := sorted(set(table.protocol().reader_features or ()) - _UNDERSTOOD):
            raise SourceError(f"{self.shown} uses the Delta feature {unknown[0]}; check it through Spark or Trino")
        self.version, self.schema = str(table.version()), pa.schema(table.schema().to_arrow())
        self.schema_version = json.dumps(json.loads(table.schema().to_json()), sort_keys=True)
        self._mapping = table.metadata().configuration.get("delta.columnMapping.mode", "none").lower()

    @classmethod
    def at(cls, fs: Any, path: str, shown: str) -> Self:
        """The newest version of the table in a folder."""
        if is_local(fs):
            return cls(DeltaTable(path), shown)
        scheme, options = next(_STORES[name](fs) for name in _STORES if name in fs.protocol)
        filled = {name: str(value) for name, value in options.items() if value}
        return cls(DeltaTable(f"{scheme}://{path}", storage_options=filled), shown)

    def _location(self, logged: str) -> str:
        """The log's paths are URLs, and most are relative."""
        is_absolute = "://" in logged or logged.startswith(("/", "file:"))
        return local_path(unquote(logged if is_absolute else self._root + logged))

    def _physical(self, wanted: Any) -> str:
        name = (wanted.metadata or {}).get(b"delta.columnMapping.physicalName") if self._mapping != "none" else None
        return str(name.decode() if name else wanted.name)

    def _files(self, bounded: Sequence[str]) -> Iterator[LiveFile]:
        actions = pa.table(self._table.get_add_actions())

        def values(column: str, member: str | None = None) -> list[Any]:
            found = actions[column] if column in actions.column_names else None
            if found is not None and member is not None:
                found = dict(zip(found.type.names, found.flatten(), strict=True)).get(member)
            return [None] * actions.num_rows if found is None else list(found.to_pylist())

        physical = {name: self._physical(self.schema.field(name)) for name in bounded}
        ranges = {name: (values("min", stored), values("max", stored)) for name, stored in physical.items()}
        listed = zip(*map(values, ("path", "size_bytes", "num_records", "partition", "deletion_vector")), strict=True)
        for number, (path, size, rows, partition, vector) in enumerate(listed):
            bounds = {name: Bounds(low[number], _above(high[number])) for name, (low, high) in ranges.items()}
            deletes = (json.dumps(vector, default=str),) if vector else ()
            yield LiveFile(self._location(path), size, rows, partition or {}, bounds, deletes)

    def deleted(self, files: Sequence[LiveFile]) -> Iterator[tuple[str, Iterable[int]]]:
        import pyarrow.compute as pc

        wanted = {file.path for file in files}
        for batch in pa.RecordBatchReader.from_stream(self._table.deletion_vectors()):
            for url, kept in zip(batch["filepath"].to_pylist(), batch["selection_vector"], strict=True):
                if (path := self._location(url)) in wanted:
                    yield path, pc.indices_nonzero(pc.invert(kept.values)).to_pylist()

    def stored(self, wanted: Any, candidates: Sequence[Any]) -> Any:
        if self._mapping == "id" and any(field_id(each) is not None for each in candidates):
            number = int(wanted.metadata[b"delta.columnMapping.id"])
            return next((each for each in candidates if field_id(each) == number), None)
        name = self._physical(wanted).lower()
        return next((each for each in candidates if each.name.lower() == name), None)

    def open(self, path: str) -> Any:
        return self._store.open_input_file(path.removeprefix(self._location("")))

    @cached_property
    def _store(self) -> Any:
        from deltalake.fs import DeltaStorageHandler

        # A table object has no public way to its credentials.
        return DeltaStorageHandler(self._root, self._table._storage_options)


def _above(greatest: Any) -> Any:
    """Writers cut a long text short, and a time to its millisecond."""
    if isinstance(greatest, datetime):
        return greatest + timedelta(microseconds=999 - greatest.microsecond % 1000)
    return greatest + _LAST_CHARACTER if isinstance(greatest, str) else greatest


# deltalake has clients of its own. Each of these gives it what an fsspec filesystem signed in with.


def _s3(fs: Any) -> tuple[str, dict[str, Any]]:
    client = fs.connect()
    endpoint = client.meta.endpoint_url
    options = {
        "aws_region": client.meta.region_name.replace("aws-global", "us-east-1"),
        "aws_endpoint_url": None if endpoint.endswith(".amazonaws.com") else endpoint,
        "aws_allow_http": endpoint.startswith("http:") and "true",
    }
    if fs.anon:
        return "s3", options | {"aws_skip_signature": "true"}
    names = ("aws_access_key_id", "aws_secret_access_key", "aws_session_token")
    keys = (fs.key, fs.secret, fs.token) if fs.key else tuple(map(fs.client_kwargs.get, names))
    if not keys[0] and (found := sync(fs.loop, fs.session.get_credentials)):
        keys = sync(fs.loop, found.get_frozen_credentials)[:3]
    return "s3", options | dict(zip(names, keys, strict=True))


def _gcs(fs: Any) -> tuple[str, dict[str, Any]]:
    token = fs.storage_options.get("token")
    return "gs", {
        "google_base_url": (endpoint := fs.storage_options.get("endpoint_url")),
        "allow_http": str(endpoint).startswith("http:") and "true",
        "google_skip_signature": token == "anon" and "true",
        "google_service_account_key": isinstance(token, dict) and json.dumps(token),
        "google_service_account": token not in ("anon", "google_default", "cloud") and isinstance(token, str) and token,
    }


def _azure(fs: Any) -> tuple[str, dict[str, Any]]:
    client = fs.service_client
    endpoint, _, signature = client.url.partition("?")
    return "az", {
        "azure_storage_account_name": client.account_name,
        "azure_storage_endpoint": endpoint.rstrip("/"),
        "allow_http": endpoint.startswith("http:") and "true",
        "azure_storage_account_key": getattr(client.credential, "account_key", None),
        "azure_storage_sas_key": signature,
        "azure_storage_tenant_id": fs.tenant_id,
        "azure_storage_client_id": fs.client_id,
        "azure_storage_client_secret": fs.client_secret,
    }


_STORES = {"s3": _s3, "gs": _gcs, "abfs": _azure}
