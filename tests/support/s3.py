"""Buckets on the S3 server that DQ_TEST_S3_ENDPOINT names, and a proxy that counts requests and spoils some.

Import the fixtures that a test needs (`bucket`, `proxy`), and mark the test `service`.
"""

import os
import threading
import time
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import urlsplit
from uuid import uuid4

import pytest

from dq_ledger import Ledger

FAULTS = ("drop_request", "drop_reply", "cut_reply", "fail_before", "fail_after", "delay")


def endpoint():
    assert "DQ_TEST_S3_ENDPOINT" in os.environ, "start S3 with .ci/services/seaweedfs.sh, and set DQ_TEST_S3_ENDPOINT"
    return os.environ["DQ_TEST_S3_ENDPOINT"]


def options(endpoint_url):
    return {"key": "dummy", "secret": "dummy", "endpoint_url": endpoint_url}


@dataclass
class Bucket:
    name: str
    # A boto3 client, to do what the ledger never does.
    client: object

    @property
    def url(self):
        return f"s3://{self.name}/dq"

    @property
    def endpoint(self):
        return endpoint()

    def options(self, proxy=None):
        return options((proxy or self).endpoint)

    def ledger(self, proxy=None):
        return Ledger(self.url, self.options(proxy))


@contextmanager
def new_bucket():
    import boto3

    client = boto3.client("s3", endpoint_url=endpoint(), aws_access_key_id="dummy", aws_secret_access_key="dummy")
    name = f"test-{uuid4().hex}"
    client.create_bucket(Bucket=name)
    yield Bucket(name, client)
    client.delete_bucket(Bucket=name)  # SeaweedFS deletes it with all that it holds.


class Request(NamedTuple):
    method: str
    path: str


class Loopback(ThreadingHTTPServer):
    """An HTTP server on a free port, which runs while it is entered. A subclass gives `answer`."""

    request_queue_size = 512

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.endpoint = f"http://127.0.0.1:{self.server_port}"
        self.requests = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def answer(self, request, headers, body):
        """The status, headers and body of the reply, or None to hang up."""
        raise NotImplementedError


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):  # Clients get killed.
            super().handle()

    def do_GET(self):
        request, length = Request(self.command, self.path), int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        self.server.requests.append(request)
        reply = self.server.answer(request, self.headers, body) if len(body) == length else None
        if reply is None:
            self.close_connection = True
            return
        status, headers, body = reply
        headers = {"Content-Length": str(len(body)), **headers}
        self.send_response_only(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)
        self.close_connection = self.command != "HEAD" and len(body) < int(headers["Content-Length"])

    do_HEAD = do_PUT = do_POST = do_DELETE = do_GET

    def log_message(self, *_):
        pass


class Proxy(Loopback):
    """Passes requests on to a store, by default S3, and lists them in `requests`.

    `fault` is given each Request, and returns None, one of FAULTS, "conflict" or "ignore_condition".
    `statuses` are answered, in order, before any request is passed on.
    """

    def __init__(self, fault=lambda request: None, delay=0.3, upstream=None):
        super().__init__()
        self.fault, self.delay, self.upstream, self.statuses = fault, delay, upstream, []
        self.sizes = []  # Of the bodies of the store's replies.

    def answer(self, request, headers, body):
        if self.statuses:
            return _error(self.statuses.pop(0), "Refused")
        fault = self.fault(request)
        if fault == "drop_request":
            return None
        if fault == "fail_before":
            return _error(503, "SlowDown")
        if fault == "conflict":
            return _error(409, "ConditionalRequestConflict")
        if fault == "delay":
            time.sleep(self.delay)
        with closing(HTTPConnection(urlsplit(self.upstream or endpoint()).netloc, timeout=60)) as upstream:
            if fault == "ignore_condition":
                headers = _without_condition(request, headers, body)
            upstream.request(request.method, request.path, body, dict(headers))
            reply = upstream.getresponse()
            body = reply.read()
        self.sizes.append(len(body))
        if fault == "drop_reply":
            return None
        if fault == "fail_after":
            return _error(500, "InternalError")
        kept = {name.title(): value for name, value in reply.getheaders()}
        kept = {name: value for name, value in kept.items() if name not in ("Transfer-Encoding", "Connection")}
        return reply.status, kept, body[: len(body) // 2] if fault == "cut_reply" else body


def _error(status, code):
    return status, {}, f"<Error><Code>{code}</Code><Message>{code}</Message></Error>".encode()


def _without_condition(request, headers, body):
    """The condition is a signed header, so the request is signed again."""
    from botocore.auth import S3SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    plain = AWSRequest(request.method, f"http://{headers['Host']}{request.path}", {"Host": headers["Host"]}, body)
    S3SigV4Auth(Credentials("dummy", "dummy"), "s3", "us-east-1").add_auth(plain)
    return plain.headers


@pytest.fixture
def bucket():
    with new_bucket() as made:
        yield made


@pytest.fixture
def proxy():
    with Proxy() as running:
        yield running
