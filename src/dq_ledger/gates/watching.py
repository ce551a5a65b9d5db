"""Tell, from the ledger alone, when a closed gate is worth deciding again."""

from collections.abc import Iterable, Sequence
from typing import Any

from dq_ledger.gates.deciding import Assessment, assess
from dq_ledger.gates.policy import QualityPolicy
from dq_ledger.ledger.decisions import Reason
from dq_ledger.ledger.events import Record
from dq_ledger.ledger.reader import Reader
from dq_ledger.ledger.runs import RunKey


def reason_keys(reasons: Iterable[Reason]) -> list[str]:
    """What the reasons say, without what changes by the second, such as an age."""
    return [f"{reason.code} {reason.asset} {reason.run_id} {reason.position} {reason.kind}" for reason in reasons]


def is_under_way(reason: Reason) -> bool:
    """Whether the reason is a check that has not finished."""
    return reason.kind == "running"


class WaitingGate(Record):
    """One asset of a waiting gate, as it was when the gate last decided."""

    asset: str
    policy: dict[str, Any]
    runs: tuple[RunKey, ...]
    reason_keys: list[str]
    # Set where Airflow gave a reason too: then any new object may have settled it.
    positions: tuple[int, int] | None
    # A check that has not finished can end without a trace in the ledger.
    awaits_check: bool

    @classmethod
    def of(cls, assessment: Assessment, reasons: Sequence[Reason]) -> "WaitingGate":
        """`assessment` is the ledger's alone, and `reasons` are the gate's, with Airflow's."""
        return cls(
            asset=assessment.facts.asset,
            policy=assessment.facts.policy.to_dict(),
            runs=tuple(RunKey(*run) for run in assessment.evidence.runs),
            reason_keys=reason_keys(assessment.reasons),
            positions=_positions(assessment) if list(reasons) != assessment.reasons else None,
            awaits_check=any(map(is_under_way, reasons)),
        )

    def changed(self, reader: Reader) -> bool:
        if self.awaits_check:
            return True
        assessment = assess(reader, self.asset, QualityPolicy(**self.policy), runs=self.runs)
        return reason_keys(assessment.reasons) != self.reason_keys or self.positions not in (
            None,
            _positions(assessment),
        )


def _positions(assessment: Assessment) -> tuple[int, int]:
    return assessment.evidence.position, assessment.evidence.waivers.get(assessment.facts.asset, 0)
