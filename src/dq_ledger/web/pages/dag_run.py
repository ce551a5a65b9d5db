"""What one DAG run, or one of its tasks, decided and checked: the tabs in Airflow."""

from collections.abc import Iterator
from contextlib import suppress

from fastapi import APIRouter, Request, Response

from dq_ledger.base.times import now
from dq_ledger.errors import LedgerDamageError
from dq_ledger.ledger.history import History
from dq_ledger.ledger.runs import CheckSkip, CheckStart, LoadFailure, OfRun, RunKey
from dq_ledger.query.database import literals
from dq_ledger.web.decisions import COLUMNS, awaited_faults, decision_of, hold_on
from dq_ledger.web.rendering import MISSED, RANK, render
from dq_ledger.web.viewer import CurrentViewer, Row, Viewer, equals, not_found

router = APIRouter()
_SHOWN = 100
_TRY = ("task_id", "map_index", "try_number")


@router.get("/dag-run")
def dag_run(
    request: Request,
    viewer: CurrentViewer,
    dag_id: str,
    run_id: str,
    task_id: str | None = None,
    map_index: str = "",
    try_number: int | None = None,
) -> Response:
    if not viewer.may_read_dag(dag_id):
        raise not_found("DAG")
    # Airflow leaves {MAP_INDEX} in the address of a task that is not mapped, and gives 0 for one that has not run.
    index = int(map_index) if map_index.isdecimal() and len(map_index) < 10 else None
    try_number = try_number if task_id and try_number else None
    of_task = equals(dag_id=dag_id, run_id=run_id, task_id=task_id, map_index=index)
    rows = viewer.rows(f"""
        SELECT {COLUMNS} FROM gate_decisions WHERE {of_task}
        QUALIFY position = max(position) OVER (PARTITION BY asset, task_id, map_index, policy ->> 'partition')
        ORDER BY open, task_id, asset, position
    """)
    rows = [row for row in rows if viewer.may_read(row["asset"])]
    decisions = [decision_of(viewer, row) for row in rows[:_SHOWN]]
    closed = [each.asset for each in decisions if not each.open]
    holds = viewer.holds(equals(asset=closed)) if closed else []
    gates = [(each, hold := hold_on(each, holds), awaited_faults(viewer, hold)) for each in decisions]

    attempts = viewer.rows(f"FROM task_runs WHERE {of_task} ORDER BY blocked DESC, score, task_id, map_index, asset")
    attempts = [row for row in attempts if viewer.may_read(row["asset"])]
    assets = {row["asset"] for row in viewer.rows(f"SELECT DISTINCT asset FROM open_faults WHERE {of_task}")}
    assets |= {row["asset"] for row in attempts if task_id}
    unfinished = [
        row
        for asset in sorted(filter(viewer.may_read, assets))[:_SHOWN]
        for row in _without_results(viewer, asset, RunKey(dag_id, run_id), attempts, all_tries=bool(task_id))
        if task_id in (None, row["task_id"]) and index in (None, row["map_index"])
    ]
    tries = sorted({row["try_number"] for row in (*attempts, *unfinished) if task_id and row["try_number"]})
    if try_number:
        checks = [row for row in attempts if row["try_number"] == try_number and not row["recheck"]]
        unfinished = [row for row in unfinished if row["try_number"] == try_number]
    else:
        unfinished = [row for row in unfinished if not any(_is_later(each, row) for each in attempts)]
        checks = [row for row in attempts if not row["superseded"] and not any(_is_later(u, row) for u in unfinished)]
        # A later check of the same rows, in another run, leaves this one no result that counts.
        if not checks and not unfinished:
            checks = [row for row in attempts if not any(_is_later(each, row) for each in attempts)]
    bad = [row for row in checks[:_SHOWN] if row["failed"] or row["errored"] or row["warned"]]
    query = f"""
        SELECT asset, dag_id, run_id, ruleset, rule, rule_uid, status, observed_text, expected, message, owner,
            response, partition, position
        FROM rule_history WHERE {of_task} AND enforce AND status IN {literals(MISSED)}
            AND {equals(asset=[row["asset"] for row in bad], position=[row["position"] for row in bad])}
        ORDER BY list_position({literals(RANK)}, status), asset, position, line
    """
    places = {(row["asset"], row["position"]) for row in bad}
    misses = [row for row in viewer.rows(query) if (row["asset"], row["position"]) in places] if bad else []
    return render(
        request,
        "dag_run",
        task={"dag_id": dag_id, "run_id": run_id, "task_id": task_id, "map_index": index, "try_number": try_number},
        tries=tries,
        gates=gates,
        checks=checks[:_SHOWN],
        unfinished=unfinished[:_SHOWN],
        misses=misses[:_SHOWN],
        cut=max(map(len, (checks, rows, misses, unfinished))) > _SHOWN,
    )


def _is_later(one: Row, other: Row) -> bool:
    """Whether the first is of a later try of the same task instance."""
    same = all(one[key] == other[key] for key in ("task_id", "map_index"))
    return same and (one["try_number"] or 0) > (other["try_number"] or 0)


def _without_results(viewer: Viewer, asset: str, run: RunKey, attempts: list[Row], *, all_tries: bool) -> Iterator[Row]:
    """The tries that are under way or ended without results: those with an open fault, and on request the others."""

    def try_of(each: OfRun) -> tuple[object, ...]:
        return tuple(getattr(each, key) for key in _TRY)

    history, kinds = History(viewer.ledger, asset), {}
    with suppress(LedgerDamageError):  # Each page tells of damage.
        for event in history.latest_of_run(run) if all_tries else ():
            if isinstance(event, CheckStart | LoadFailure | CheckSkip):
                of_load = isinstance(event, LoadFailure) and not event.in_check
                kinds[try_of(event)] = "failed_load" if of_load else "skipped" if event.kind == "check_skip" else "died"
        for attempt in attempts:
            kinds.pop(tuple(attempt[key] for key in _TRY), None)
        for fault in history.faults(history.head).values():
            if fault.key == run and fault.kind in ("running", "died", "failed_load"):
                kinds[try_of(fault)] = fault.kind_at(now())
    for key, kind in kinds.items():
        yield {"asset": asset, "kind": kind, **run._asdict(), **dict(zip(_TRY, key, strict=True))}
