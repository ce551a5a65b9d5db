"""The alerts of a check or a screen: rules that miss or recover, and an asset that is overdue."""

from collections.abc import Callable
from typing import Any

from dq_ledger.alerts import links
from dq_ledger.alerts.alert import Alert, Routes
from dq_ledger.alerts.consumers import alert_to_held, plan_after, plan_lines
from dq_ledger.alerts.outbox import Outbox, log_errors
from dq_ledger.base import scoring
from dq_ledger.base.names import first_few, listed
from dq_ledger.base.text import counted, score_text
from dq_ledger.base.times import now
from dq_ledger.gates.mending import MendPlan
from dq_ledger.host import host
from dq_ledger.ledger.alerts import SentAlert
from dq_ledger.ledger.history import History
from dq_ledger.ledger.ledger import Ledger
from dq_ledger.ledger.overdue import overdue
from dq_ledger.ledger.reader import Reader
from dq_ledger.ledger.runs import Result, TaskRun
from dq_ledger.ledger.streaks import fault_of, fault_text, streak_of, streak_text

_RULES_LISTED = 10
_VERBS = {"warn": "warns", "fail": "fails", "recover": "has recovered"}


def alert_on_results(
    context: Any, routes: Routes, ledger: Ledger, task_run: TaskRun, notes: dict[str, str] | None = None
) -> None:
    """Alert to the rules that have begun to warn or to fail, and to those that have stopped. `notes` are by rule."""
    with log_errors("Alerting"):
        # An old day that passes says nothing of today, so backfills are a series of their own.
        newest = task_run.carry.rulesets.get(task_run.ruleset)
        backfill = newest is not None and task_run.as_of < newest.as_of
        outbox = Outbox(context, routes, ledger, task_run.asset, *["backfill"] * backfill, *listed(task_run.partition))
        results = {result.rule_uid: result for result in task_run.results}
        for result in task_run.results:
            old = result.previous_name
            if old and old not in results and (told := outbox.standing.pop(old, None)):
                outbox.before[result.rule_uid] = outbox.standing[result.rule_uid] = told.model_copy(
                    update={"subject": result.rule_uid}
                )
        plan = None
        if task_run.blocked and "fail" in routes.targets and not task_run.staged:
            with log_errors("Planning the mend"):
                plan = plan_after(ledger, task_run)
        writer = _Writer(History(ledger, task_run.asset), task_run, results, notes or {}, plan)
        missing = [_told(outbox.sender, task_run, result) for result in task_run.results if scoring.misses(result)]
        for kind in ("fail", "warn"):
            facts = [told for told in missing if _kind(routes, told) == kind]
            reached = outbox.send(kind, facts, writer.of(kind))
            # Whoever asks for recoveries alone is told of each.
            known = filter(outbox.is_news if {*routes.targets} == {"recover"} else reached.__contains__, facts)
            outbox.standing |= {told.subject: told for told in known}
        over = [told for told in outbox.standing.values() if _is_over(results.get(told.subject), task_run)]
        news = [told for told in over if not backfill or told.run_id == task_run.run_id]
        reached = outbox.send("recover", news, writer.of("recover"))
        for told in over:
            if told in reached or told not in news or routes.route("recover", told.owner) is None:
                del outbox.standing[told.subject]
        outbox.remember()
        alert_to_held(context, routes, ledger, task_run, plan)


def _told(sender: str, task_run: TaskRun, result: Result) -> SentAlert:
    # An outage has a level of its own, so that a failure before or after it is still news.
    lesser = "block" if scoring.blocks(result, task_run.fail_on) else "warn"
    level = "unreachable" if task_run.unreachable else "fail" if scoring.blocks(result, "error") else lesser
    return SentAlert(
        sender=sender,
        subject=result.rule_uid,
        level=level,
        name=result.rule,
        owner=result.owner,
        run_id=task_run.run_id,
    )


def _kind(routes: Routes, told: SentAlert) -> str:
    """A warning that fails the task, under `fail_on="warn"`, goes to whoever hears of failures, if anyone does."""
    unheard = told.level == "block" and routes.route("fail", told.owner) is None
    return "warn" if told.level == "warn" or unheard else "fail"


def _is_over(result: Result | None, task_run: TaskRun) -> bool:
    if result is None:
        return task_run.score is not None and not task_run.unreachable
    return result.status == "pass" or not result.enforce


class _Writer:
    def __init__(
        self,
        history: History,
        task_run: TaskRun,
        results: dict[str, Result],
        notes: dict[str, str],
        plan: MendPlan | None,
    ) -> None:
        self._history, self._task_run, self._results, self._notes = history, task_run, results, notes
        self._plan = plan_lines(plan) if plan else []

    def of(self, kind: str) -> Callable[[str | None, list[SentAlert]], Alert]:
        return lambda owner, news: self._alert(kind, owner, news)

    def _alert(self, kind: str, owner: str | None, news: list[SentAlert]) -> Alert:
        run, names, last = self._task_run, [told.name for told in news], []
        if run.unreachable:
            headline, lines = f"{run.asset} could not be checked", [run.results[0].message or ""]
        else:
            headline = f"{run.asset} {_VERBS[kind]}: {first_few(names)}"
            said = [(self._line(kind, told), self._notes.get(told.name)) for told in news[:_RULES_LISTED]]
            lines = [f"- {line.rstrip('.')}. {note}" if note else f"- {line}" for line, note in said]
            if kind == "recover" and (left := self._still_missing(news)):
                headline = f"{run.asset} passes on new rows, but earlier rows still have a fault: {first_few(names)}"
                last = [f"Still at fault: {'runs' if left[1:] else 'run'} {first_few(left)}"]
            lines += [f"- and {counted(len(news) - len(lines), 'more rule')}"] * (len(news) > len(lines))
        partition = f", partition {run.partition}" if run.partition else ""
        where = f"{run.dag_id}.{run.task_id}, run {run.run_id}{partition}: score {score_text(run.score)}"
        return Alert(
            kind=kind,
            asset=run.asset,
            run_id=run.run_id,
            owner=owner,
            rules=tuple(names),
            headline=headline,
            lines=(*lines, *last, where + ", blocked" * run.blocked, *(self._plan if kind == "fail" else ())),
            link=host().pages_url(links.run_path(run.asset, run.dag_id, run.run_id)),
        )

    def _still_missing(self, news: list[SentAlert]) -> list[str]:
        passing = [told for told in news if (result := self._results.get(told.subject)) and result.enforce]
        with log_errors("Looking for runs that still miss"):
            history, rules = self._history, {told.subject for told in passing}
            faults = (each for each in history.faults(history.head).values() if not rules.isdisjoint(each.rules))
            still = Reader(history.ledger).unwaived(
                history.asset, (each for each in faults if each.kind != "running"), now()
            )
            return list(dict.fromkeys(fault.run_id for fault in still if fault.ruleset == self._task_run.ruleset))
        return []

    def _line(self, kind: str, told: SentAlert) -> str:
        result = self._results.get(told.subject)
        if result is None or not result.enforce:
            return f"{told.name} was removed, or is no longer enforced"
        if kind == "recover":
            return f"{told.name} passes: observed {result.observed_text}, expected {result.expected}"
        fault = fault_of(self._task_run, result)
        with log_errors("Finding since when"):
            return streak_text(streak_of(self._history, fault))
        return fault_text(fault)


def alert_on_overdue(context: Any, routes: Routes, ledger: Ledger, task_run: TaskRun) -> None:
    """Alert once when a check leaves its asset overdue, and once when new data has come."""
    asset, last = task_run.asset, task_run.carry.arrival
    if last is None or last.overdue_at is None:
        return
    with log_errors("Alerting"):
        outbox, faults = Outbox(context, routes, ledger, asset, "overdue"), overdue(task_run.carry, now())

        def alert(kind: str, owner: str | None, headline: str, line: str) -> Alert:
            link = host().pages_url(links.asset_path(asset))
            return Alert(kind, asset, task_run.run_id, owner, (), f"{asset} {headline}", (line,), link)

        for fault in Reader(ledger).unwaived(asset, faults, now()):
            same = fault.model_dump(include={"owner", "run_id"})
            told = SentAlert(sender=outbox.sender, subject="overdue", level=fault.id, name="overdue", **same)
            why = f"Its gates are closed: {fault.message}."
            if outbox.send("fail", [told], lambda owner, _, why=why: alert("fail", owner, "is overdue", why)):  # type: ignore[misc]
                outbox.standing["overdue"] = told
        if not faults and (over := outbox.standing.get("overdue")):
            line = f"Run {last.run_id} has checked new data."
            reached = outbox.send(
                "recover", [over], lambda owner, _: alert("recover", owner, "is no longer overdue", line)
            )
            if reached or routes.route("recover", over.owner) is None:
                del outbox.standing["overdue"]
        outbox.remember()
