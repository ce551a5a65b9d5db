"""Fold the objects of format 1, which carry no faults, as if this release had written them."""

import re
from bisect import bisect_right
from typing import TYPE_CHECKING, Any

from dq_ledger.base.redact import source_address
from dq_ledger.base.times import now
from dq_ledger.errors import LedgerDamageError
from dq_ledger.ledger.carry import advance
from dq_ledger.ledger.faults import Changes, Faults, applied, changes_of, is_build, is_sliced, lost
from dq_ledger.ledger.reads import as_read, earlier_pins
from dq_ledger.ledger.runs import Carry, Execution, Fault, Pin, Result, RunKey, RunsEvent, Slice, TaskRun

if TYPE_CHECKING:
    from dq_ledger.ledger.history import History

_BATCH = 256
# The row checks of that release, less `outliers`.
_ROW_CHECKS = {
    *("not_null", "not_blank", "accepted_values", "forbidden_values", "between", "length", "matches", "not_matches"),
    *("format", "unique", "compare", "expression", "references", "failing_rows"),
}


def upgraded(event: RunsEvent) -> RunsEvent:
    """The event with the fields that format 2 added, as far as they follow from the others."""
    if not isinstance(event, Execution):
        return event
    fields: dict[str, Any] = {"unnamed": bool(re.fullmatch(r"\d{8}T\d{6}-[0-9a-f]{6}(/\d+)?", event.run_id))}
    if isinstance(event, TaskRun):
        window = re.fullmatch(r"(.+)/(\d+\.)?\d+", event.run_id) if not (event.source or event.table) else None
        written = (each.definition.get(key) for each in event.results for key in ("where", "sql", "to_where"))
        fields |= {
            "screened": event.ruleset == "screen" and event.table is None,
            "source": event.source and source_address(event.source),
            "stream": window and window[1],
            "stopped": any("the stream was stopped at batch" in (each.message or "") for each in event.results),
            # What a template became was not recorded, so it is taken to differ from one `as_of` to the next.
            "rendered": {text: f"{event.as_of}" for text in written if isinstance(text, str) and "{{" in text},
            "results": tuple(each.model_copy(update={"every_row": _is_of_every_row(each)}) for each in event.results),
        }
    return event.model_copy(update=fields)


def _is_of_every_row(result: Result) -> bool:
    aggregates = result.check == "expression" and re.search(
        r"(?i)\b(count|sum|avg|min|max)\s*\(", str(result.definition)
    )
    return result.check in _ROW_CHECKS and result.expected == "= 0" and not aggregates


class Fold:
    """One chain's carry and faults at each position of format 1, worked out as far as they are asked for."""

    def __init__(self, history: "History") -> None:
        self._history, self._position = history, 0
        self._carry = Carry()
        self._faults: Faults = {}
        self._carries: dict[int, Carry] = {}
        # Each position at which faults changed, with the changes: a copy of all faults for each would not fit.
        self._log: list[tuple[int, Changes]] = []
        self._replayed: tuple[int, dict[str, Fault]] = (0, {})
        self._ahead: dict[int, RunsEvent | LedgerDamageError] = {}

    def carry(self, position: int) -> Carry:
        self._reach(position)
        return self._carries.get(position, Carry())

    def faults(self, position: int) -> Faults:
        self._reach(position)
        if position == self._position:
            return self._faults
        # Builds ask in the order of their positions, so each replay goes on from the last.
        steps, (done, faults) = bisect_right(self._log, position, key=lambda entry: entry[0]), self._replayed
        if steps != done:
            done, faults = (done, faults) if done < steps else (0, {})
            faults = applied(
                faults, {name: fault for _, changes in self._log[done:steps] for name, fault in changes.items()}
            )
            self._replayed = (steps, faults)
        return faults

    def _reach(self, wanted: int) -> None:
        if self._position == 0:
            self._position = max(self._history.chain.first_position() - 1, 0)
        while self._position < wanted:
            position = self._position + 1
            if position not in self._ahead:
                span = range(position, min(position + _BATCH, max(wanted, self._history.head) + 1))
                self._ahead = dict(zip(span, self._history.chain.read(span), strict=True))
            event, changes = self._ahead[position], Changes()
            if isinstance(event, LedgerDamageError):
                changes |= lost(str(position), position, self._carry.reach.as_of or now(), self._carry)
                self._faults = applied(self._faults, changes)
            else:
                event = self._with_taint(upgraded(event))
                changes = changes_of(event, self._faults, self._carry)
                self._carry, self._faults = advance(self._carry, self._faults, event, changes)
            self._log += [(position, changes)] if changes else []
            self._carries[position], self._position = self._carry, position

    def _with_taint(self, event: RunsEvent) -> RunsEvent:
        if not (isinstance(event, Execution) and is_build(event)):
            return event
        rows = event.slice if isinstance(event, TaskRun) else Slice(partition=event.partition)
        sliced = is_sliced(rows, False, event.ruleset if isinstance(event, TaskRun) else None, self._carry)
        earlier = earlier_pins(self._carry, self._faults, rows, event.key)

        def judged(pin: Pin) -> Pin:
            history = self._history.of_asset(pin.asset)
            try:
                late = [run for run in pin.unfinished_runs if _was_checked_after(history, RunKey(*run), pin.last)]
                pin = pin.model_copy(update={"reads": "sliced" if sliced else "all", "unfinished_runs": tuple(late)})
                return as_read(history, pin, rows=rows, as_of=event.as_of, earlier=earlier)
            except LedgerDamageError:  # A gate that walks the pin will meet it.
                return pin

        return event.model_copy(update={"inputs": tuple(map(judged, event.inputs))})


def _was_checked_after(history: "History", run: RunKey, position: int) -> bool:
    checks = (each for each in history.first_of_run(run) if isinstance(each, TaskRun))
    return any(each.position > position and not each.staged for each in checks)
