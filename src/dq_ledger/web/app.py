"""The app: its routes, the login in front of each, its headers and its errors."""

import logging
from collections.abc import Awaitable, Callable
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlencode

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from starlette.exceptions import HTTPException

from dq_ledger.errors import DQError
from dq_ledger.query.connection import Views
from dq_ledger.web import api, metrics
from dq_ledger.web.pages import asset, assets, dag_run, decision, fault, rule, run
from dq_ledger.web.rendering import render, root
from dq_ledger.web.viewer import Airflow, Permissions

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'self'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}
_log = logging.getLogger(__name__)


def create_app(
    views: Callable[[], Views],
    login: Callable[..., Any],
    login_page: str | None = None,
    *,
    airflow: Airflow | None = None,
    airflow_url: str | None = None,
    ledger_option: str | None = None,
) -> FastAPI:
    """`login` is a FastAPI dependency that refuses a stranger, and gives the user's Permissions, or None for all.

    A browser that it refuses is sent to `login_page`, if there is one. Links into Airflow start with `airflow_url`.
    The commands that the pages show get `ledger_option` as their --ledger.
    """

    async def admit(request: Request, permissions: Annotated[Permissions | None, Depends(login)]) -> None:
        request.state.permissions = permissions

    app = FastAPI(
        title="dq-ledger", version=version("airflow-dq-ledger"), dependencies=[Depends(admit)], openapi_url=None
    )
    app.state.views, app.state.login_page = views, login_page
    app.state.airflow, app.state.airflow_url = airflow, airflow_url
    app.state.ledger_option = ledger_option
    app.include_router(api.router)
    for page in (assets, asset, fault, run, rule, decision, dag_run, metrics):
        app.include_router(page.router, include_in_schema=False)
    app.get("/static/{name}", include_in_schema=False)(_static)
    app.middleware("http")(_with_headers)
    app.exception_handler(HTTPException)(_refused)
    app.exception_handler(RequestValidationError)(_malformed)
    app.exception_handler(DQError)(_unreadable)
    return app


async def _static(name: Literal["style.css", "page.js", "icon.svg"]) -> Response:
    return FileResponse(Path(__file__).with_name("static") / name, headers={"Cache-Control": "private, max-age=600"})


async def _with_headers(request: Request, respond: Callable[[Request], Awaitable[Response]]) -> Response:
    response = await respond(request)
    response.headers.update(_HEADERS)
    response.headers.setdefault("Cache-Control", "no-store")
    return response


def _is_api(request: Request) -> bool:
    return request.url.path.removeprefix(root(request)).startswith(("/api/", "/metrics"))


def _error(request: Request, status: int, message: str) -> Response:
    if _is_api(request):
        return JSONResponse({"detail": message}, status)
    return render(request, "error", status, status=status, message=message)


def _refused(request: Request, error: HTTPException) -> Response:
    login_page, is_browser = request.app.state.login_page, "text/html" in request.headers.get("accept", "")
    if error.status_code in (401, 403) and login_page and is_browser and not _is_api(request):
        # The raw path, in which the slashes of an asset's name are still quoted.
        back = b"?".join(filter(None, (request.scope["raw_path"], request.scope["query_string"])))
        return Response(status_code=303, headers={"Location": f"{login_page}?{urlencode({'next': back})}"})
    response = _error(request, error.status_code, error.detail)
    response.headers.update(error.headers or {})
    return response


def _malformed(request: Request, error: RequestValidationError) -> Response:
    return _error(request, 422, "; ".join(f"{each['loc'][1]}: {each['msg']}" for each in error.errors()))


def _unreadable(request: Request, error: DQError) -> Response:
    _log.error("%s", error)
    # The error may name any asset.
    hidden = "The ledger cannot be read. The API server's log has the cause; `dq doctor` also finds it."
    return _error(request, 503, str(error) if request.state.permissions is None else hidden)
