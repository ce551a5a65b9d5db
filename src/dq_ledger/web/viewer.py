"""The ledger as one request may see it."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Annotated, Any, Protocol, TypeVar

import duckdb
from fastapi import Depends, HTTPException, Query, Request

from dq_ledger.base.names import first_few
from dq_ledger.base.text import dq_command
from dq_ledger.ledger.decisions import Step
from dq_ledger.ledger.holds import Hold
from dq_ledger.ledger.ledger import Ledger
from dq_ledger.query.database import literal, literals, records
from dq_ledger.query.gates import held

Row = dict[str, Any]
Value = TypeVar("Value")
# A filter that may be given several times.
Many = Annotated[list[Value] | None, Query()]


class Permissions(Protocol):
    """What one user may read."""

    def dag(self, dag_id: str) -> bool: ...

    def asset(self, name: str, *, has_dag: bool) -> bool: ...


class Airflow(Protocol):
    """What only the Airflow that serves the pages knows."""

    def dags(self) -> Collection[str]:
        """The DAGs that have not been deleted."""

    def asset_name(self, asset_id: str) -> str | None: ...


class Viewer:
    """The ledger's views, limited to what one user may read. With no `permissions`, that is everything.

    An asset is shown whole or not at all. Its scores pool the runs of every DAG that checks it, so the user must be
    allowed to read the asset and each of those DAGs.
    """

    def __init__(
        self,
        ledger: Ledger,
        connection: duckdb.DuckDBPyConnection,
        permissions: Permissions | None,
        airflow: Airflow | None = None,
    ) -> None:
        self.ledger, self.connection, self.airflow, self._permissions = ledger, connection, airflow, permissions
        self.restricted = permissions is not None
        self._holds: dict[str, list[Hold]] = {}

    def rows(self, query: str) -> list[Row]:
        """A query's rows. The caller confines it to what is seen."""
        return records(self.connection.execute(query))

    def may_read_dag(self, dag_id: str | None) -> bool:
        return self._permissions is None or dag_id is None or self._permissions.dag(dag_id)

    def may_read(self, asset: str) -> bool:
        if self._permissions is None:
            return True
        dags = self._dags.get(asset, ())
        return all(map(self.may_read_dag, dags)) and self._permissions.asset(asset, has_dag=bool(dags))

    @cached_property
    def recorded(self) -> Collection[str]:
        """Every asset in the ledger, seen or not."""
        return {asset for (asset,) in self.connection.execute("SELECT asset FROM stored.chains").fetchall()}

    def require(self, asset: str) -> str:
        """The SQL condition for one asset's rows. What is hidden answers just as what is absent does."""
        if asset not in self.recorded or not self.may_read(asset):
            raise not_found("asset")
        return f"asset = {literal(asset)}"

    def of_assets(self, assets: Sequence[str] | None) -> str:
        """The SQL condition for those assets, or else for all that are seen."""
        if assets is not None:
            return f"({' OR '.join(map(self.require, assets))})"
        hidden = [name for name in self.recorded if not self.may_read(name)]
        return f"asset NOT IN {literals(hidden)}" if hidden else "true"

    def of_gates(self) -> str:
        """The SQL condition for the decisions of the DAGs that are seen."""
        gates = self.rows("SELECT DISTINCT dag_id FROM gate_decisions") if self.restricted else []
        hidden = [row["dag_id"] for row in gates if not self.may_read_dag(row["dag_id"])]
        return f"(dag_id IS NULL OR dag_id NOT IN {literals(hidden)})" if hidden else "true"

    def all_holds(self, of_assets: str = "true") -> list[Hold]:
        """The held runs of the DAGs that are still there, hidden ones too. They are worked out once for a request."""
        if of_assets not in self._holds:
            holds = held(self.connection, of_assets)
            dags = self.airflow.dags() if holds and self.airflow else None
            self._holds[of_assets] = [hold for hold in holds if dags is None or hold.dag_id in dags]
        return self._holds[of_assets]

    def holds(self, of_assets: str = "true") -> list[Hold]:
        """Those of them that the user may see."""
        return list(filter(self.may_read_hold, self.all_holds(of_assets)))

    def may_read_hold(self, hold: Hold) -> bool:
        return self.may_read(hold.asset) and self.may_read_dag(hold.dag_id)

    def waivers(self, condition: str) -> list[Row]:
        """The waivers that meet an SQL condition and name no hidden DAG: those in force first, then the newest."""
        rows = self.rows(f"FROM waivers WHERE {condition} ORDER BY active DESC, granted_at DESC")
        return [row for row in rows if self.may_read_dag(row["dag_id"])]

    def steps(self, steps: Iterable[Step]) -> list[Step]:
        """The steps that are seen, without their `why`, which may name any input."""
        if not self.restricted:
            return list(steps)
        seen = (step for step in steps if self.may_read(step.asset) and self.may_read_dag(step.dag_id))
        return [step.model_copy(update={"why": ""}) for step in seen]

    def warnings(self, ledger_option: str | None) -> list[str]:
        """Why nothing that is shown can be taken as complete."""
        if not self.recorded:
            where = "that [dq] results_path names" if self.restricted else f"at {self.ledger.location}"
            return [f"The ledger {where} has no runs, or is not there. If checks have run, its path is wrong."]
        rows = self.rows("SELECT DISTINCT asset, stream FROM ledger_damage ORDER BY ALL")
        damaged = [f"the {row['stream']} of {row['asset']}" for row in rows if self.may_read(row["asset"])]
        if not damaged:
            return []
        verify = dq_command("verify", ledger=ledger_option)
        return [f"The ledger is damaged in {first_few(damaged)}. A failure may be missing here. Run: {verify}"]

    @cached_property
    def _dags(self) -> dict[str, list[str]]:
        query = """
            SELECT asset, list(dag_id) FROM (
                SELECT DISTINCT asset, dag_id FROM stored.executions
                SEMI JOIN stored.chains ON stored.in_chain(event, chains) WHERE dag_id IS NOT NULL
            ) GROUP BY asset
        """
        return dict(self.connection.execute(query).fetchall())


def not_found(what: str) -> HTTPException:
    return HTTPException(404, f"The ledger has no such {what}, or you may not read it.")


def equals(**columns: str | int | Sequence[str | int] | None) -> str:
    """The SQL condition that each column has its value, or one of a list. Those given as None may have any."""

    def test(name: str, wanted: str | int | Sequence[str | int]) -> str:
        values = dict.fromkeys([wanted] if isinstance(wanted, str | int) else wanted)
        listed = ", ".join(literal(value) if isinstance(value, str) else str(value) for value in values)
        return f"{name} IN ({listed})" if values else "false"

    return " AND ".join(test(name, wanted) for name, wanted in columns.items() if wanted is not None) or "true"


def _current_viewer(request: Request) -> Iterator[Viewer]:
    permissions, views = request.state.permissions, request.app.state.views()
    with views.connection() as connection:
        # One state of the ledger for the whole request, so that no run arrives after the permissions were checked.
        connection.execute("BEGIN")
        viewer = Viewer(views.ledger, connection, permissions, request.app.state.airflow)
        request.state.warnings = viewer.warnings(request.app.state.ledger_option)
        yield viewer


CurrentViewer = Annotated[Viewer, Depends(_current_viewer)]
