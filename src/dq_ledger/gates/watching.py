"""Tell, from the ledger alone, when a closed gate is worth deciding again."""

from collections.abc import Iterable, Sequence
from typing import Any

from dq_ledger.gates.deciding import Hearing, hear
from dq_ledger.gates.policy import QualityPolicy
from dq_ledger.ledger.decisions import Reason
from dq_ledger.ledger.events import Record
from dq_ledger.ledger.reader import Reader
from dq_ledger.ledger.runs import RunKey


def gist(reasons: Iterable[Reason]) -> list[str]:
    """What the reasons say, without what changes by the second, such as an age."""
    return [f"{reason.code} {reason.asset} {reason.run_id} {reason.position} {reason.kind}" for reason in reasons]


def is_under_way(reason: Reason) -> bool:
    """Whether the reason is a check that has not finished."""
    return reason.kind == "running"


class Watch(Record):
    """One asset of a waiting gate, as it was when the gate last decided."""

    asset: str
    policy: dict[str, Any]
    runs: tuple[RunKey, ...]
    gist: list[str]
    # Set where Airflow gave a reason too: then any new object may have settled it.
    marks: tuple[int, int] | None
    # A check that has not finished can end without a trace in the ledger.
    restless: bool

    @classmethod
    def of(cls, hearing: Hearing, reasons: Sequence[Reason]) -> "Watch":
        """`hearing` is the ledger's alone, and `reasons` are the gate's, with Airflow's."""
        return cls(
            asset=hearing.case.asset,
            policy=hearing.case.policy.to_dict(),
            runs=tuple(RunKey(*run) for run in hearing.evidence.runs),
            gist=gist(hearing.reasons),
            marks=_marks(hearing) if list(reasons) != hearing.reasons else None,
            restless=any(map(is_under_way, reasons)),
        )

    def changed(self, reader: Reader) -> bool:
        if self.restless:
            return True
        hearing = hear(reader, self.asset, QualityPolicy(**self.policy), runs=self.runs)
        return gist(hearing.reasons) != self.gist or self.marks not in (None, _marks(hearing))


def _marks(hearing: Hearing) -> tuple[int, int]:
    return hearing.evidence.position, hearing.evidence.waivers.get(hearing.case.asset, 0)
