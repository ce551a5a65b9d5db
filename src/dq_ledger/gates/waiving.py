"""Grant, revoke and list waivers."""

from collections.abc import Iterator
from datetime import date, timedelta
from functools import cache
from itertools import chain, islice
from uuid import uuid4

from dq_ledger.base.names import asset_name, author, suggestion
from dq_ledger.base.times import now, parse_duration, to_utc
from dq_ledger.errors import DQError
from dq_ledger.ledger.chain import Chain
from dq_ledger.ledger.history import History, run_start
from dq_ledger.ledger.ledger import Ledger, LedgerLike, find_ledger
from dq_ledger.ledger.reader import Reader
from dq_ledger.ledger.runs import Execution, Fault, RunKey, RunsEvent, TaskRun
from dq_ledger.ledger.store import concurrently
from dq_ledger.ledger.waivers import WAIVERS, Grant, Revocation, Waiver, WaiversEvent

# How far back a waived rule or run is looked for, so that a misspelt one is refused quickly.
SEARCHED = 5_000


def waive(
    asset: object,
    *,
    rule: str | None = None,
    run_id: str | None = None,
    dag_id: str | None = None,
    before: str | date | None = None,
    duration: str | timedelta | None = None,
    reason: str,
    by: str | None = None,
    ledger: LedgerLike = None,
) -> Waiver:
    """Let gates overlook one rule, the faults of one run, or all faults before a date.

    The recorded results, and the scores in the SQL views, stay as they are.

    Args:
        asset: The asset or its name.
        rule: A rule whose failures are to close no gate and fail no check. It needs a `duration`.
        run_id: A run whose faults are accepted, as they are recorded now.
        dag_id: That run's DAG, if several have a run of that id. "" means the run from outside Airflow.
        before: Accept each fault that is recorded now and whose `as_of` is earlier than this.
        duration: How long the waiver lasts, such as "3d". By default it does not expire.
        reason: Why, for whoever reads it later.
        by: Who decided. By default your login.
        ledger: A `Ledger`, a folder or a URL. By default the one in `DQ_LEDGER`, or else the one that Airflow is set up
            with.

    Examples:
        >>> report = run_checks("orders.yaml", "orders.parquet", asset="orders")
        >>> waiver = waive("orders", rule="amount_between", duration="3d", reason="Refunds are being reloaded.")
    """
    if [bool(rule), bool(run_id), bool(before)].count(True) != 1:
        raise DQError("a waiver is for one rule, one run, or all that is before a date: give exactly one of them")
    if dag_id is not None and not run_id:
        raise DQError("a DAG goes with a run; a rule or a date is waived in every DAG")
    if rule and duration is None:
        raise DQError(
            "a rule's waiver needs an end, such as --for 3d (duration= in Python); to drop it, edit the rules"
        )
    if not reason.strip(". …"):
        raise DQError("a waiver needs a reason, for whoever reads it later")
    granted_at, found = now(), find_ledger(ledger)
    expires_at = None if duration is None else granted_at + parse_duration(duration)
    history = History(found, asset)
    if not history.head:
        raise DQError(f"the ledger has no runs of {history.asset!r}, so there is nothing to waive")
    if rule:
        _require_rule(history, rule)
    waiver = Waiver(
        id=uuid4().hex[:8],
        asset=history.asset,
        rule=rule,
        dag_id=_dag_of(history, run_id, dag_id) if run_id else None,
        run_id=run_id,
        before=to_utc(before) if before else None,
        position=history.head,
        reason=reason.strip(),
        by=author(by),
        granted_at=granted_at,
        expires_at=expires_at,
    )
    found.chain(WAIVERS, asset).append(
        lambda head: Grant(asset=history.asset, waiver=waiver, standing=(*_in_force(head), waiver))
    )
    return waiver


def effect_of(waiver: Waiver, ledger: Ledger) -> tuple[int, list[Fault]]:
    """How many open faults the waiver covers, and those that hold the asset's gates all the same."""
    reader = Reader(ledger)
    history = reader.history(waiver.asset)
    faults = history.faults(history.head).values()
    left = [fault for fault in reader.unwaived(waiver.asset, faults, now()) if fault.kind != "failed"]
    return sum(map(waiver.covers, faults)), left


def revoke_waiver(
    asset: object, waiver_id: str, *, by: str | None = None, reason: str | None = None, ledger: LedgerLike = None
) -> None:
    """End a waiver, so that gates count what it covered again.

    Args:
        asset: The asset or its name.
        waiver_id: The waiver's `id`.
        by: Who decided. By default your login.
        reason: Why, for whoever reads it later.
        ledger: A `Ledger`, a folder or a URL. By default the one in `DQ_LEDGER`, or else the one that Airflow is set up
            with.

    Examples:
        >>> report = run_checks("orders.yaml", "orders.parquet", asset="orders")
        >>> waiver = waive("orders", rule="amount_between", duration="3d", reason="Refunds are being reloaded.")
        >>> revoke_waiver("orders", waiver.id)
        >>> list_waivers("orders")
        []
    """
    name = asset_name(asset)

    def revocation(head: WaiversEvent | None) -> Revocation:
        standing = _in_force(head)
        rest = tuple(waiver for waiver in standing if waiver.id != waiver_id)
        if len(rest) == len(standing):
            ids = ", ".join(waiver.id for waiver in standing) or "none"
            raise DQError(f"{name!r} has no waiver {waiver_id!r} in force; it has {ids}")
        return Revocation(asset=name, waiver_id=waiver_id, by=author(by), reason=reason, standing=rest)

    find_ledger(ledger).chain(WAIVERS, name).append(revocation)


def list_waivers(asset: object = None, *, ledger: LedgerLike = None) -> list[Waiver]:
    """List the waivers that are in force.

    Args:
        asset: The asset or its name. By default all assets.
        ledger: A `Ledger`, a folder or a URL. By default the one in `DQ_LEDGER`, or else the one that Airflow is set up
            with.

    Examples:
        >>> report = run_checks("orders.yaml", "orders.parquet", asset="orders")
        >>> waiver = waive("orders", rule="amount_between", duration="3d", reason="Refunds are being reloaded.")
        >>> [waiver.rule for waiver in list_waivers("orders")]
        ['amount_between']
    """
    found = find_ledger(ledger)
    chains = found.chains(WAIVERS) if asset is None else [found.chain(WAIVERS, asset)]
    return [waiver for head in concurrently(found.store, Chain.head, chains) for waiver in _in_force(head)]


def _in_force(head: WaiversEvent | None) -> tuple[Waiver, ...]:
    return head.in_force(now()) if head else ()


def _searched(history: History) -> Iterator[RunsEvent | None]:
    newest = [run.last for run in history.carry(history.head).rulesets.values()]
    return chain(islice(history.backwards(history.head), SEARCHED), map(history.event, newest))


def _require_rule(history: History, rule: str) -> None:
    known = {name for fault in history.faults(history.head).values() for name in (fault.rule or "", *fault.rules)}
    if rule in known:
        return
    for task_run in (event for event in _searched(history) if isinstance(event, TaskRun)):
        known.update(name for result in task_run.results for name in (result.rule, result.rule_uid))
        if rule in known:
            return
    raise DQError(f"{history.asset!r} has no recent rule {rule!r}{suggestion(rule, known)}; see `dq history`")


def _dag_of(history: History, run_id: str, given: str | None) -> str | None:
    """The DAG whose run is meant. Scheduled runs of different DAGs have the same ids."""

    @cache
    def has_run(dag_id: str | None) -> bool:
        # A run that holds a gate may be of any age, and is found at once by its DAG.
        return run_start(history.chain, RunKey(dag_id, run_id)) is not None

    faults = history.faults(history.head).values()
    faulty = {fault.dag_id for fault in faults if fault.run_id == run_id and given in (None, fault.dag_id or "")}
    if len(faulty) == 1:
        return faulty.pop()
    if given is not None and has_run(given or None):
        return given or None
    carry, known = history.carry(history.head), set()
    dags = {run.dag_id for run in carry.rulesets.values()} | faulty
    for event in (event for event in _searched(history) if isinstance(event, Execution)):
        known.add(event.run_id)
        dags.add(event.dag_id)
        found = {dag for dag in dags if given in (None, dag or "") and (event.key == (dag, run_id) or has_run(dag))}
        if len(found) == 1:
            return found.pop()
        if found:
            names = " and ".join(sorted(repr(dag or "") for dag in found))
            raise DQError(f"the DAGs {names} each have a run {run_id!r}; say which with --dag (dag_id= in Python)")
    hint = suggestion(run_id, known) if given is None else f" of the DAG {given!r}"
    raise DQError(f"{history.asset!r} has no recent run {run_id!r}{hint}; see `dq history`")
