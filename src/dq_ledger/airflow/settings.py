"""Airflow's `[dq]` settings and connections."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from airflow.sdk import Connection, conf
from airflow.sdk.exceptions import AirflowNotFoundException

from dq_ledger.airflow import internals
from dq_ledger.alerts.links import AIRFLOW_MOUNT
from dq_ledger.base.credentials import Login, fsspec_options
from dq_ledger.base.redact import protocol_of, without_secrets
from dq_ledger.errors import DQError, LedgerError

if TYPE_CHECKING:
    from dq_ledger.ledger.ledger import Ledger


def setting(name: str) -> str | None:
    """A `[dq]` setting, or None if it is not set."""
    return (conf.get("dq", name, fallback=None) or "").strip() or None


def api_url() -> str | None:
    """The address of Airflow's API server, if it is set."""
    return conf.get("api", "base_url", fallback=None) or None


def attach_mode() -> str:
    """`off`, `observe` or `enforce`. A misspelt one opens no gate, so it counts as the last."""
    mode = (setting("attach") or "off").lower()
    return "off" if mode in ("off", "false", "no", "0") else "observe" if mode == "observe" else "enforce"


def project_file() -> Path | None:
    """The file that `[dq] project` names. A relative path is from the DAGs folder."""
    if (path := setting("project")) is None:
        return None
    found = (Path(conf.get_mandatory_value("core", "dags_folder")) / Path(path).expanduser()).absolute()
    with suppress(OSError):  # A folder that may not be read is the project's mistake, and must not fail each DAG.
        return found / "dq.yaml" if found.is_dir() else found
    return found


def pages_url(path: str) -> str:
    """The address of one of our pages in Airflow's web interface."""
    base = api_url() or "http://localhost:8080"
    return f"{base.rstrip('/')}{AIRFLOW_MOUNT}{path}"


def connection(conn_id: str) -> Connection:
    """An Airflow connection, in a task or outside one."""
    try:
        if internals.in_task() or internals.database_is_hidden():
            return cast(Connection, Connection.get(conn_id))
        stored = internals.stored_connection(conn_id)
        fields = ("conn_type", "host", "schema", "login", "password", "port", "extra")
        return Connection(conn_id=conn_id, **{field: getattr(stored, field) for field in fields})
    except AirflowNotFoundException:
        if internals.database_is_hidden() and not internals.in_task():
            raise DQError(
                f"the connection {conn_id!r} is missing, or is in Airflow's database, which a task's commands cannot "
                f"read; give the task append_env=True and env={{'AIRFLOW_CONN_{conn_id.upper()}': "
                f"\"{{{{ conn.get('{conn_id}').as_json() }}}}\"}}"
            ) from None
        raise DQError(f"Airflow has no connection {conn_id!r}; add it with `airflow connections add`") from None


def storage_options(url: str, conn_id: str | None) -> dict[str, Any]:
    """What fsspec needs to reach a URL with a connection's credentials. Without one, it uses the environment's."""
    if not conn_id or protocol_of(url) in ("file", "local", "memory"):
        return {}
    conn = connection(conn_id)
    login = Login(conn_id, conn.conn_type, conn.host, conn.login, conn.password, conn.extra_dejson)
    options = fsspec_options(url, login)
    if login.field("role_arn", "session_kwargs"):
        unkeyed = {name: value for name, value in options.items() if name not in ("key", "secret", "token", "profile")}
        return unkeyed | {"session": _aws_session(conn, login)}
    return options


def _aws_session(conn: Any, login: Login) -> Any:
    try:
        return internals.aws_session(conn)
    except ImportError:
        raise login.refusal("needs the Amazon provider; run: pip install apache-airflow-providers-amazon") from None
    except Exception as error:
        raise login.refusal(f"cannot sign in to AWS: {without_secrets(str(error))}") from None


def airflow_ledger() -> "Ledger":
    """The ledger that Airflow's settings name."""
    from dq_ledger.ledger.ledger import Ledger

    path = setting("results_path")
    if path is None:
        raise LedgerError(
            "no ledger is set. Add these lines to airflow.cfg, with a place that every worker can reach:\n\n"
            "    [dq]\n    results_path = s3://bucket/dq\n\n"
            "or set AIRFLOW__DQ__RESULTS_PATH. There is no default, since a worker's own disk would lose the history"
        )
    return Ledger(path, storage_options(path, setting("results_conn_id")))
