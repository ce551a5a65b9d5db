"""One request of each kind to each store that can create-if-absent. Retries and messages are in fsspec_store.py.

Only the libraries' public calls are used. None of them lists with fsspec's `ls`, which makes further requests when a
folder is empty, and answers alike for an empty folder and a missing bucket.
"""

import json
import logging
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from threading import Lock
from typing import Any, ClassVar

import fsspec
import orjson
from fsspec.asyn import sync

_CONNECT_SECONDS, _SILENCE_SECONDS, _REQUEST_SECONDS = 5, 15, 120
# One request writes the whole object, so there is never a part to clean up.
_WHOLE = 2**30
_UNCACHED = {"use_listings_cache": False, "skip_instance_cache": True}


class Backend(ABC):
    """Paths start with the bucket. Errors are the library's own."""

    extra: ClassVar[str]
    fs: Any
    # Tells apart servers that could hold buckets of the same name.
    endpoint: str

    @abstractmethod
    def __init__(self, url: str, options: Mapping[str, Any]) -> None: ...

    @abstractmethod
    def create(self, path: str, data: bytes) -> None:
        """Raises an error of status 409 or 412 if the object exists."""

    @abstractmethod
    def get(self, path: str) -> bytes:
        """Raises an error of status 404 if the object or the bucket is missing."""

    @abstractmethod
    def keys(self, bucket: str, prefix: str) -> Iterator[str]:
        """The objects and folders directly under a prefix. Raises an error of status 404 if the bucket is missing."""

    def status(self, error: BaseException) -> int | None:
        """The HTTP status that an error stands for, or None if there was no proper reply."""
        if isinstance(error, FileNotFoundError):
            return 404
        return 412 if isinstance(error, FileExistsError) else None

    @staticmethod
    def words(error: BaseException | None) -> str:
        """What an error says of its cause."""
        return str(error)

    def _run(self, function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        return sync(self.fs.loop, function, *arguments, timeout=_REQUEST_SECONDS, **keywords)


class S3(Backend):
    """Creates with `If-None-Match: *`."""

    extra = "s3"

    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        from s3fs import S3FileSystem

        config = {
            "connect_timeout": _CONNECT_SECONDS,
            "read_timeout": _SILENCE_SECONDS,
            "max_pool_connections": 64,
            **options.get("config_kwargs", {}),
            # botocore's retries inside ours would multiply.
            "retries": {"total_max_attempts": 1},
        }
        # Once Airflow has set logging up, each command would say where it found its credentials and its endpoint.
        _quieten("aiobotocore.credentials")
        _quieten("botocore.configprovider")
        self.fs = S3FileSystem(**{**options, **_UNCACHED, "config_kwargs": config})
        # s3fs only signs in. The requests are those of its client, which make no others and repeat none.
        self.endpoint = self._run(self.fs.set_session).meta.endpoint_url
        self.fs.session.get_component("response_parser_factory").set_parser_defaults(timestamp_parser=_timestamp)
        payer = {"RequestPayer": "requester"} if options.get("requester_pays") else {}
        self._users_parameters = payer | dict(options.get("s3_additional_kwargs") or {})

    def create(self, path: str, data: bytes) -> None:
        bucket, _, key = path.partition("/")
        self._run(self._call, "put_object", Bucket=bucket, Key=key, Body=data, IfNoneMatch="*")

    def get(self, path: str) -> bytes:
        async def read() -> bytes:
            bucket, _, key = path.partition("/")
            body = (await self._call("get_object", Bucket=bucket, Key=key))["Body"]
            async with body:
                return bytes(await body.read())

        return bytes(self._run(read))

    def keys(self, bucket: str, prefix: str) -> Iterator[str]:
        query = {"Bucket": bucket, "Prefix": prefix, "Delimiter": "/"}
        while True:
            page = self._run(self._call, "list_objects_v2", **query)
            if "IsTruncated" not in page:
                raise ValueError("the endpoint's reply is no S3 listing")
            yield from (entry["Prefix"] for entry in page.get("CommonPrefixes", ()))
            yield from (entry["Key"] for entry in page.get("Contents", ()))
            if not page["IsTruncated"]:
                return
            query["ContinuationToken"] = page["NextContinuationToken"]

    def status(self, error: BaseException) -> int | None:
        from botocore.exceptions import ClientError, NoCredentialsError, ParamValidationError

        if isinstance(error, NoCredentialsError):
            return 401
        if isinstance(error, ParamValidationError):
            return 400
        if not isinstance(error, ClientError):
            return None
        cut_off = error.response["Error"].get("Code") in ("RequestTimeout", "IncompleteBody")
        return 408 if cut_off else int(error.response["ResponseMetadata"]["HTTPStatusCode"])

    async def _call(self, method: str, **parameters: Any) -> Any:
        """Each call gets those of the user's parameters that it takes, such as a key for encryption."""
        client = await self.fs.get_s3(parameters["Bucket"])
        taken = client.meta.service_model.operation_model(client.meta.method_to_api_mapping[method]).input_shape.members
        users = {name: value for name, value in self._users_parameters.items() if name in taken}
        return await getattr(client, method)(**users | parameters)


def _quieten(name: str) -> None:
    """Keep a library's logger to its warnings, unless the user has given it a level."""
    logger = logging.getLogger(name)
    logger.setLevel(logger.level or logging.WARNING)


def _timestamp(value: Any) -> Any:
    """botocore's own way with the dates in a listing takes most of an append's time."""
    if isinstance(value, str) and value.endswith("Z") and "T" in value:
        return datetime.fromisoformat(value)
    from botocore.utils import parse_timestamp

    return parse_timestamp(value)


class Gcs(Backend):
    """Creates with `ifGenerationMatch=0`. gcsfs takes status 499 for success, so each reply is looked at."""

    extra = "gcs"

    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        # Not `gcsfs.GCSFileSystem`, which asks a second service for the bucket's type, by gRPC, which no fork survives.
        from gcsfs.core import GCSFileSystem

        self.fs = GCSFileSystem(**{**options, **_UNCACHED})
        self.endpoint = self.fs.base

    def create(self, path: str, data: bytes) -> None:
        self.fs.pipe_file(path, data, mode="create", chunksize=_WHOLE, consistency="size", timeout=_REQUEST_SECONDS)

    def get(self, path: str) -> bytes:
        headers, body = self.fs.call("GET", self.fs.url(path), timeout=_REQUEST_SECONDS)
        if "x-goog-generation" not in headers:
            raise ConnectionError("the reply is no object")
        return bytes(body)

    def keys(self, bucket: str, prefix: str) -> Iterator[str]:
        query = {"prefix": prefix, "delimiter": "/", "maxResults": "1000"}
        while True:
            _, body = self.fs.call("GET", "b/{}/o", bucket, timeout=_REQUEST_SECONDS, **query)
            if (page := orjson.loads(body)).get("kind") != "storage#objects":
                raise ConnectionError("the reply is no listing")
            yield from page.get("prefixes", ())
            yield from (entry["name"] for entry in page.get("items", ()))
            if "nextPageToken" not in page:
                return
            query["pageToken"] = page["nextPageToken"]

    def status(self, error: BaseException) -> int | None:
        from gcsfs.retry import HttpError

        if isinstance(error, HttpError):
            return int(error.code)
        if isinstance(error, json.JSONDecodeError):
            return 499
        return 403 if str(error).startswith("Forbidden") else super().status(error)


class Azure(Backend):
    """Creates with `If-None-Match: *`. Calls adlfs's client itself, to turn off retries that pause for a minute."""

    extra = "azure"
    _ONCE: ClassVar = {"retry_total": 0, "connection_timeout": _CONNECT_SECONDS, "read_timeout": _SILENCE_SECONDS}

    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        from adlfs import AzureBlobFileSystem

        # It would write every request's headers to the task's log.
        _quieten("azure.core.pipeline.policies.http_logging_policy")
        account = re.search(r"@([^./]+)\.(dfs|blob)\.core\.windows\.net", url)
        self.fs = AzureBlobFileSystem(**{"account_name": account and account[1], **options, **_UNCACHED})
        self.endpoint = self.fs.service_client.primary_hostname

    def create(self, path: str, data: bytes) -> None:
        self._run(self._blob(path).upload_blob, data, overwrite=False, **self._ONCE)

    def get(self, path: str) -> bytes:
        return bytes(self._run(self._run(self._blob(path).download_blob, **self._ONCE).readall))

    def keys(self, bucket: str, prefix: str) -> Iterator[str]:
        async def walk() -> list[str]:
            container = self.fs.service_client.get_container_client(bucket)
            return [entry.name async for entry in container.walk_blobs(prefix or None, **self._ONCE)]

        yield from self._run(walk)

    def status(self, error: BaseException) -> int | None:
        from azure.core.exceptions import ClientAuthenticationError

        status = getattr(error, "status_code", None)
        return status or (401 if isinstance(error, ClientAuthenticationError) else None)

    @staticmethod
    def words(error: BaseException | None) -> str:
        # After the first line of a refusal, the library repeats the whole reply as XML.
        code = getattr(error, "error_code", None)
        return f"{str(error).splitlines()[0].rstrip('.')} ({getattr(code, 'value', code)})" if code else str(error)

    def _blob(self, path: str) -> Any:
        return self.fs.service_client.get_blob_client(*path.split("/", 1))


class Memory(Backend):
    """For tests and trials. fsspec checks and then writes, which a lock makes safe within the one process."""

    extra = ""
    _lock = Lock()

    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        self.fs, self.endpoint = fsspec.filesystem("memory"), "memory"

    def create(self, path: str, data: bytes) -> None:
        with self._lock:
            self.fs.pipe_file(path, data, mode="create")

    def get(self, path: str) -> bytes:
        return bytes(self.fs.cat_file(path))

    def keys(self, bucket: str, prefix: str) -> Iterator[str]:
        with suppress(FileNotFoundError):
            yield from self.fs.ls(f"{bucket}/{prefix}", detail=False)


BACKENDS: dict[str, type[Backend]] = {
    **dict.fromkeys(("s3", "s3a"), S3),
    **dict.fromkeys(("gs", "gcs"), Gcs),
    **dict.fromkeys(("abfs", "abfss", "az"), Azure),
    "memory": Memory,
}
