"""A ledger in object storage, or in memory, through fsspec."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from threading import Lock
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import fsspec
from tenacity import RetryError, Retrying, retry_if_exception, stop_after_attempt, stop_after_delay, wait_exponential

from dq_ledger.base.redact import without_secrets
from dq_ledger.errors import LedgerError
from dq_ledger.ledger.backends import BACKENDS, Azure, Backend, Memory
from dq_ledger.ledger.store import concurrently, pause

Answer = TypeVar("Answer")

ATTEMPTS = 10
# No attempt starts later than this after the first.
PATIENCE_SECONDS = 45.0
FIRST_PAUSE, LONGEST_PAUSE = 0.1, 5.0

_TAKEN = (409, 412)
_WORTH_RETRYING = (408, 429, 499, 500, 502, 503, 504, *_TAKEN)
_CREDENTIALS = (
    "Check the credentials in results_conn_id, storage_options or the environment: "
    "they must list, read and create objects, and not have expired"
)
_ADVICE = {
    401: _CREDENTIALS,
    403: _CREDENTIALS,
    404: "Its bucket or container does not exist: check the name, or create it",
    501: "The store cannot create an object only if it is absent, so racing writers would erase results",
}
_SECRET_OPTION = re.compile("key|secret|token|password|credential|connection_string")


class _Clients:
    """Each store's client. Airflow forks, and a client's sockets and thread are of no use to a child."""

    def __init__(self) -> None:
        self.open: WeakKeyDictionary[FsspecStore, Backend] = WeakKeyDictionary()
        self.lock = Lock()
        self._inherited: list[Backend] = []
        os.register_at_fork(after_in_child=self._start_afresh)

    def _start_afresh(self) -> None:
        # Held for ever: to be closed, they would wait on a thread that the child lacks.
        self._inherited += self.open.values()
        self.open, self.lock = WeakKeyDictionary(), Lock()


_clients = _Clients()


class FsspecStore:
    """Claims an object with the store's conditional write, and repeats any request whose outcome is in doubt."""

    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        protocol, _, rest = url.strip().partition("://")
        self._kind = _backend_for(protocol.lower())
        authority, *folders = rest.strip("/").split("/")
        self._bucket, _, account = authority.partition("@")
        if not re.fullmatch(r"[\w.-]+", self._bucket) or (account and self._kind is not Azure) or "?" in rest:
            # The URL is left out, since what is wrong with it is most likely a secret.
            raise LedgerError(
                f"the ledger's URL must be {protocol}://BUCKET/FOLDER, with no login or query; "
                "credentials go in results_conn_id or the environment"
            )
        self._prefix = "".join(f"{folder}/" for folder in folders if folder)
        self._options, self._bucket_seen = dict(options), False
        self.location = f"{protocol.lower()}://{authority}/{self._prefix}".rstrip("/")
        self.concurrency = 1 if self._kind is Memory else 16

    @property
    def identity(self) -> str:
        return f"{self.location} at {without_secrets(self._backend().endpoint)}"

    def claim(self, path: str, data: bytes) -> bytes:
        # The same bytes go to the same path until the slot is settled. If a reply was lost, the next attempt meets
        # the writer's own object; if a request is still on its way, only one of the two can land.
        def settle(backend: Backend) -> bytes:
            try:
                backend.create(self._full(path), data)
            except Exception as error:
                # Whoever may create but not overwrite, as with Azure's SAS, is forbidden a name that is taken.
                if backend.status(error) not in (*_TAKEN, 403) or (held := self._get(backend, path)) is None:
                    raise
                return held
            return data

        return self._persist("written", settle)

    def read(self, paths: Sequence[str]) -> list[bytes | None]:
        found = concurrently(self, lambda path: self._persist("read", lambda backend: self._get(backend, path)), paths)
        if None in found and not self._bucket_seen:
            self.names("")  # GCS answers alike for a missing object and a missing bucket.
        return found

    def names(self, folder: str) -> list[str]:
        prefix = f"{self._prefix}{folder}/" if folder else self._prefix
        keys = self._persist("read", lambda backend: list(backend.keys(self._bucket, prefix)))
        self._bucket_seen = True
        # Consoles mark a folder with an empty object of the folder's own name.
        return sorted({key.rstrip("/").rpartition("/")[2] for key in keys if key != prefix})

    def _full(self, path: str) -> str:
        return f"{self._bucket}/{self._prefix}{path}"

    def _get(self, backend: Backend, path: str) -> bytes | None:
        try:
            return backend.get(self._full(path))
        except Exception as error:
            if backend.status(error) != 404:
                raise
            return None

    def _backend(self) -> Backend:
        with _clients.lock:
            if self not in _clients.open:
                try:
                    _clients.open[self] = self._kind(self.location, self._options)
                except ImportError as error:
                    install = f"pip install 'airflow-dq-ledger[{self._kind.extra}]'"
                    raise self._failure("opened", error, f"Run: {install}") from None
                except Exception as error:
                    raise self._failure("opened", error, "Check its connection or storage options") from None
            return _clients.open[self]

    def _persist(self, verb: str, request: Callable[[Backend], Answer]) -> Answer:
        backend = self._backend()
        retrying = Retrying(
            retry=retry_if_exception(lambda error: _worth_retrying(error, backend.status(error))),
            stop=stop_after_attempt(ATTEMPTS) | stop_after_delay(PATIENCE_SECONDS),
            wait=wait_exponential(FIRST_PAUSE, LONGEST_PAUSE),
            sleep=pause,
        )
        try:
            return retrying(request, backend)
        except RetryError as spent:
            last, doubt = spent.last_attempt, "The object is there whole or not at all. " * (verb == "written")
            advice = f"{doubt}Check that the store is up and can be reached from here, then retry"
            raise self._failure(f"{verb} after {last.attempt_number} attempts", last.exception(), advice) from None
        except Exception as error:
            advice = _ADVICE.get(backend.status(error) or 0, "Check its URL, endpoint, region and credentials")
            raise self._failure(verb, error, advice) from None

    def _failure(self, verb: str, error: BaseException | None, advice: str) -> LedgerError:
        cause = " ".join(self._kind.words(error).split()) or type(error).__name__
        for secret in _secrets(self._options):
            cause = cause.replace(secret, "***")
        cause = without_secrets(cause)[:400].rstrip(".")
        return LedgerError(f"the ledger at {self.location} cannot be {verb}: {cause}. {advice}")


def _backend_for(protocol: str) -> type[Backend]:
    if protocol in BACKENDS:
        return BACKENDS[protocol]
    if "::" in protocol:
        reason = "a cache or an archive in front of a store would hide what other writers add"
    elif protocol in fsspec.available_protocols():
        reason = (
            "it has no atomic create-if-absent (fsspec checks and then writes), "
            "so racing writers would erase each other's results"
        )
    else:
        reason = "there is no such protocol"
    raise LedgerError(f"{protocol}:// cannot hold a ledger: {reason}. Use a folder, s3://, gs:// or abfs://")


def _worth_retrying(error: BaseException, status: int | None) -> bool:
    if status is None or status < 300:
        # No reply or half of one, unless it is the settings that are wrong.
        return isinstance(error, Exception) and not isinstance(error, ValueError | TypeError)
    return status in _WORTH_RETRYING


def _secrets(options: Mapping[str, Any]) -> Iterator[str]:
    for name, value in options.items():
        if isinstance(value, Mapping):
            yield from _secrets(value)
        elif isinstance(value, str) and value and _SECRET_OPTION.search(name):
            yield value
