"""The app without Airflow, for `dq serve`: whoever gets in may read the whole ledger."""

import re
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress
from ipaddress import ip_address
from secrets import compare_digest
from typing import Annotated

import uvicorn
from fastapi import Depends, FastAPI, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBasic, HTTPBasicCredentials, HTTPBearer

from dq_ledger.errors import DQError
from dq_ledger.query.connection import Views
from dq_ledger.web.app import create_app

_SHORTEST_TOKEN = 16


def standalone_app(
    views: Views,
    token: str | None = None,
    hosts: Sequence[str] = (),
    airflow_url: str | None = None,
    prefix: str = "",
    *,
    is_airflows_ledger: bool = False,
) -> FastAPI:
    """It answers to the names of loopback and to `hosts` alone, so that no web site can point its own name at it.

    The commands on its pages name the ledger, unless it is Airflow's: that one they find, with its credentials.
    """

    # Not Starlette's TrustedHostMiddleware: in the version that Airflow 3.3 pins, it refuses every IPv6 address.
    allowed = {"localhost", "127.0.0.1", "[::1]", *hosts}

    async def login(
        request: Request,
        bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))],
        basic: Annotated[HTTPBasicCredentials | None, Depends(HTTPBasic(auto_error=False))],
    ) -> None:
        if re.sub(r":\d+$", "", request.headers.get("host", "")) not in allowed:
            raise HTTPException(400, "This server does not answer to that host name. Add it with --allow-host.")
        given = bearer.credentials if bearer else basic.password if basic else ""
        if token and not compare_digest(given.encode(), token.encode()):
            challenge = {"WWW-Authenticate": 'Basic realm="dq-ledger"'}
            raise HTTPException(401, "Give the token as the password, with any user name.", challenge)

    option = None if is_airflows_ledger else views.ledger.location
    app = create_app(lambda: views, login, airflow_url=airflow_url and airflow_url.rstrip("/"), ledger_option=option)
    app.root_path = prefix
    return app


def listen(host: str, port: int, token: str | None) -> socket.socket:
    """A socket on that address. Beyond loopback, it takes a token."""
    if token is not None and (len(token) < _SHORTEST_TOKEN or not token.isascii()):
        raise DQError(f"the token needs {_SHORTEST_TOKEN} or more ASCII characters; `openssl rand -hex 16` makes one")
    try:
        is_loopback = host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        raise DQError(f"--host is {host!r}; give an IP address here, and host names with --allow-host") from None
    if not is_loopback and token is None:
        raise DQError(f"on {host} others could read the whole ledger; set DQ_SERVE_TOKEN, or leave out --host")
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise DQError(f"cannot listen on {host}, port {port}: {error.strerror}; give another --port") from None


def serve(
    views: Views,
    listener: socket.socket,
    ready: Callable[[str], None],
    token: str | None = None,
    hosts: Sequence[str] = (),
    airflow_url: str | None = None,
    prefix: str = "",
    *,
    is_airflows_ledger: bool = False,
) -> None:
    """Tell `ready` the address, and answer until interrupted."""
    address, port = listener.getsockname()[:2]
    host = f"[{address}]" if ":" in address else address
    app = standalone_app(views, token, [host, *hosts], airflow_url, prefix, is_airflows_ledger=is_airflows_ledger)
    config = uvicorn.Config(app, log_level="warning", server_header=False)
    ready(f"http://{host}:{port}{prefix}/")
    with suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])
