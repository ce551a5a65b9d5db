"""A decision in a few lines, for someone who was just woken by it."""

from dq_ledger.gates.policy import QualityPolicy
from dq_ledger.gates.ways_out import ways_out
from dq_ledger.ledger.decisions import Decision, WindowRun
from dq_ledger.ledger.streaks import fault_text
from dq_ledger.text import counted, printable, score_text

_RUNS_SHOWN = 5
# For each of the reasons that are shown.
_FAULTS_SHOWN = (3, 3, 1, 1)


def describe(decision: Decision, policy: QualityPolicy, ledger: str | None = None) -> str:
    """The verdict, the window, the runs and rules at fault, and the commands that lead out."""
    lines = [f"Gate {'open' if decision.open else 'CLOSED'}: {decision.asset}", f"  policy  {policy}"]
    if decision.window:
        lines.append(f"  window  {_window(decision.window)}")
    lines += [f"  waiver  {waiver}" for waiver in decision.waived]
    told: set[tuple[str, int, str]] = set()
    for reason, shown in zip(decision.reasons, _FAULTS_SHOWN, strict=False):
        lines.append(f"  {reason.code}: {reason.message}")
        faults = [fault for fault in reason.faults if (reason.asset, fault.position, fault.rule) not in told]
        told.update((reason.asset, fault.position, fault.rule) for fault in faults)
        lines += [f"    - {fault_text(fault)}" for fault in faults[:shown]]
        if faults and (more := len(faults[shown:]) + reason.more_faults):
            lines.append(f"    - and {more} more")
    if more := len(decision.reasons[len(_FAULTS_SHOWN) :]) + decision.more_reasons:
        lines.append(f"  and {counted(more, 'more reason')}")
    if not decision.open:
        lines += [f"  {label:6}  {step}" for label, step in ways_out(decision, policy, ledger)]
    return "\n".join(printable(line).replace("\n", " ") for line in lines)


def _window(window: list[WindowRun]) -> str:
    shown = window[-_RUNS_SHOWN:]
    by_day = len({run.as_of.date() for run in shown}) == len(shown)
    runs = [
        f"{score_text(run.score)}{' blocked' if run.blocked else ''} "
        f"({run.as_of:{'%Y-%m-%d' if by_day else '%Y-%m-%d %H:%M'}})"
        for run in shown
    ]
    earlier = len(window) - len(shown)
    return ", ".join([counted(earlier, "earlier run"), *runs] if earlier else runs)
