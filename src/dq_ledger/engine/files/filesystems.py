"""Reach a path or URL through fsspec, for the files that are checked and for the quarantine."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from dq_ledger.base.names import listed
from dq_ledger.base.redact import protocol_of
from dq_ledger.engine.sources.failures import first_line
from dq_ledger.errors import DQError, SourceError, install_extra

QUARANTINED = ".quarantine.parquet"
"""The ending of quarantine files. They are skipped when the folder that holds them is checked."""

_EXTRAS = {"s3": "s3", "s3a": "s3", "gs": "gcs", "gcs": "gcs", "abfs": "azure", "abfss": "azure", "az": "azure"}
# A cached listing would hide the files that have arrived since the last check.
_UNCACHED = {"use_listings_cache": False, "skip_instance_cache": True}
# How deltalake and PyIceberg name their options. fsspec fails on these, or drops them and signs in as someone else.
_FOREIGN_OPTION = re.compile(r"(?i)(aws|azure|google)_|(s3|gcs|adls|client)\.")
_USUAL_OPTIONS = {
    "s3": "key, secret and endpoint_url",
    "gcs": "token and project",
    "azure": "account_name with account_key or sas_token",
}


def filesystem(location: str, storage_options: Mapping[str, Any]) -> tuple[Any, str]:
    """The filesystem of a location, and the path in it."""
    import fsspec

    protocol = protocol_of(location)
    if protocol == "file":
        fs = fsspec.filesystem("file")
        return fs, fs._strip_protocol(location)  # Not `url_to_fs`, to which `::` in a name means a chain.
    if protocol in _EXTRAS and (foreign := next(filter(_FOREIGN_OPTION.match, storage_options), None)):
        raise SourceError(
            f"storage_options has {foreign}, but takes fsspec's names, such as {_USUAL_OPTIONS[_EXTRAS[protocol]]}; "
            "to use the options of deltalake or PyIceberg, give its table object"
        )
    try:
        fs, path = fsspec.url_to_fs(location, **{**storage_options, **_UNCACHED})
    except ImportError:
        if protocol not in _EXTRAS:
            raise
        raise SourceError(f"{protocol}:// needs an extra: {install_extra(_EXTRAS[protocol])}") from None
    return fs, path


def is_local(fs: Any) -> bool:
    """Whether the filesystem is this machine's own."""
    return bool(getattr(fs, "local_file", False)) and "file" in fs.protocol


def is_object_store(fs: Any) -> bool:
    """Whether it is S3, GCS or Azure, which give any part of a file quickly. A web server may not."""
    return not _EXTRAS.keys().isdisjoint(listed(fs.protocol))


@contextmanager
def reaching(shown: str, verb: str) -> Iterator[None]:
    """Turn a filesystem's errors, which are of every class, into ones that name the place."""
    try:
        yield
    except (DQError, InterruptedError):
        raise
    except Exception as error:
        cause = getattr(error, "strerror", None) or first_line(error)
        raise SourceError(f"{shown} cannot be {verb}: {cause} ({type(error).__name__})") from None
