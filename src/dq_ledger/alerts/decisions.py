"""The alert of a closed gate."""

from typing import Any

from dq_ledger.alerts import links
from dq_ledger.alerts.alert import Alert
from dq_ledger.alerts.outbox import Outbox, harmless
from dq_ledger.alerts.routes import Routes
from dq_ledger.base.names import first_few
from dq_ledger.host import host
from dq_ledger.ledger.alerts import SentAlert
from dq_ledger.ledger.decisions import Decision, FailedRule, Reason
from dq_ledger.ledger.layout import digest
from dq_ledger.ledger.reader import Reader
from dq_ledger.ledger.streaks import since_text, streak_of

_STREAKS_LISTED = 5


def alert_on_decision(context: Any, routes: Routes, reader: Reader, decision: Decision) -> None:
    """Alert to each cause of a closed gate that is new: a rule at fault, or a reason that has none."""
    with harmless("Alerting"):
        outbox = Outbox(context, routes, reader.ledger, decision.asset, *decision.policy.get("partition", ()))
        run_id = decision.run_id or ""
        faults = {
            _subject(reason, fault): (reason, fault)
            for reason in sorted(decision.reasons, key=lambda reason: reason.position or 0)
            for fault in reason.faults or (None,)
        }
        causes = [
            SentAlert(
                sender=outbox.sender,
                subject=subject,
                level="close",
                name=fault.rule if fault else reason.cause or reason.code,
                owner=fault.owner if fault else None,
                run_id=run_id,
            )
            for subject, (reason, fault) in faults.items()
        ]

        def write(owner: str | None, news: list[SentAlert]) -> Alert:
            streaks = []
            for reason, fault in (faults[told.subject] for told in news[:_STREAKS_LISTED]):
                if fault:
                    with harmless("Finding since when"):
                        since = since_text(streak_of(reader.history(reason.asset), fault))
                        streaks.append(f"{reason.asset}: {fault.rule} misses {since}")
            verb = "goes on despite" if decision.action == "warn" else "is held by"
            return Alert(
                kind="close",
                asset=decision.asset,
                run_id=run_id,
                owner=owner,
                rules=tuple(told.name for told in news if faults[told.subject][1]),
                headline=f"{decision.dag_id} {verb} {decision.asset}: {first_few([told.name for told in news])}",
                lines=(*decision.message.splitlines(), *streaks),
                link=host().pages_url(links.decision_path(decision.asset, decision.position)),
            )

        reached = outbox.send("close", causes, write)
        outbox.standing = {subject: told for subject, told in outbox.before.items() if subject in faults}
        outbox.standing |= {told.subject: told for told in causes if told in reached}
        outbox.remember()


def _subject(reason: Reason, fault: FailedRule | None) -> str:
    return digest(reason.asset, *((fault.ruleset, fault.rule_uid) if fault else (reason.cause or reason.code,)))
