"""Record results that another tool worked out."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from typing import Any, cast, get_args

from pydantic import Field

from dq_ledger.base.scoring import FailOn, Status
from dq_ledger.base.times import now, to_utc
from dq_ledger.engine.result import RuleResult
from dq_ledger.errors import DQError
from dq_ledger.host import host
from dq_ledger.ledger.ledger import LedgerLike, find_ledger
from dq_ledger.ledger.runs import Slice
from dq_ledger.lineage.pins import Build, pin_inputs
from dq_ledger.lineage.sending import send_check
from dq_ledger.producers.checks import Check
from dq_ledger.producers.report import Report
from dq_ledger.producers.run_context import RunContext, begin
from dq_ledger.rules.rule import DQRule
from dq_ledger.rules.ruleset import RuleSet
from dq_ledger.rules.values import Prose, as_number

Results = Iterable[Mapping[str, Any]] | Mapping[str, bool | str]


class ExternalRule(DQRule):
    """A rule that another tool judges. Its `check` is whatever that tool calls it."""

    refuses = frozenset({"confidence", "review", "group_by"})

    expects: Prose | None = Field(None, description="The bound, in words.")

    @property
    def expected(self) -> str:
        return self.expects or str(self.condition or "")


@dataclass(frozen=True)
class Recorder:
    """Records under one run: the one that is named, else that of the Airflow task that this is part of."""

    ledger: LedgerLike = None
    run_id: str | None = None
    as_of: str | date | None = None
    partition: str | None = None
    fail_on: FailOn = "error"
    # Further arguments of `begin`.
    build: Mapping[str, Any] = field(default_factory=dict)

    @property
    def context(self) -> Any:
        """The context of the Airflow task that runs in this process, if the results are to join its run."""
        return host().task_context() if self.run_id is None else None

    def begin(self, asset: object, upstream: object = None, *, pin: bool = True, **defaults: Any) -> RunContext:
        """The run context of one asset's results. `defaults` are the `run_id` and `as_of` to use outside Airflow."""
        given = {"partition": self.partition, "upstream": upstream, **self.build}
        if (context := self.context) is None:
            keys = defaults | (_exported_task() if self.run_id is None else {"run_id": self.run_id})
            keys |= {"as_of": self.as_of} if self.as_of else {}
            return begin(find_ledger(self.ledger), asset, **given, **keys)
        ledger = None if self.ledger is None else find_ledger(self.ledger)
        run_context: RunContext = host().begin(context, asset, ledger=ledger, pin=pin, builds=True, **given)
        return replace(run_context, as_of=min(to_utc(self.as_of or run_context.as_of), now()))

    def built_from(
        self,
        run_context: RunContext,
        inputs: Iterable[str],
        began: datetime,
        view: bool = False,
        incremental: bool = False,
    ) -> RunContext:
        """The run context with exactly these inputs, which were read from `began` on."""
        rows = Slice(partition=run_context.partition)
        build = Build(run_context.asset, run_context.run, run_context.as_of, inputs, rows=rows, whole=True, began=began)
        pins, cleared = pin_inputs(run_context.ledger, build)
        return replace(run_context, inputs=pins, cleared=cleared, view=view, incremental=incremental, load=None)

    def record(
        self,
        run_context: RunContext,
        ruleset: str,
        results: list[RuleResult],
        *,
        table: str | None = None,
        source: str | None = None,
        rows: int | None = None,
    ) -> Report:
        """Append the results, and put their summary on the task's event of the asset."""
        rules = RuleSet(name=ruleset, rules=[result.definition for result in results])
        check = Check(rules, table=table, fail_on=self.fail_on)
        report = Report.of(rules.name, results, self.fail_on, rows=rows)
        report = check.record(report, run_context, source=source, external=True)
        send_check(run_context.ledger, report.task_run)
        if (context := self.context) is not None and report.task_run:
            host().announce(context, run_context.asset, report.task_run, run_context.ledger)
        return report


def record(
    asset: object,
    results: Results,
    *,
    ruleset: str = "external",
    ledger: LedgerLike = None,
    run_id: str | None = None,
    as_of: str | date | None = None,
    partition: str | None = None,
    whole: bool = False,
    upstream: object = None,
    reads: object = None,
    view: bool = False,
    table: str | None = None,
    rows: int | None = None,
    fail_on: FailOn = "error",
) -> Report:
    """Record results from any other tool. Gates and history then treat them like those of a check.

    In an Airflow task, they become part of that task's run. Bad results raise nothing; see `Report.raise_on_block`.

    Args:
        asset: The asset or its name.
        results: A list of dicts, each with a `rule` and a `status` ("pass", "warn", "fail", "error" or "skipped"), or a
            dict from each rule's name to its status. `True` and `False` are statuses too. A result may also have
            `observed` (a number, date or truth value), `expected`, `message`, and a rule's keys `check`, `column`,
            `severity`, `id`, `previous_name`, `dimension`, `weight`, `owner` and `response`.
        ruleset: The name under which these rules are recorded.
        ledger: A `Ledger`, a folder or a URL. By default the one in `DQ_LEDGER`, or else the one that Airflow is set up
            with.
        run_id: The run that the results belong to. By default Airflow's, or else a new one.
        as_of: The time that the data stands for. By default the Airflow run's, or else now.
        partition: A label for these rows, on which gates can select.
        whole: These rows replace all earlier rows of the partition or, without a partition, of the asset, as a snapshot
            does.
        upstream: The assets that this one was just built from. Include the asset itself if it is built incrementally.
        reads: How much of its inputs the build read: "all", "new" or a period such as "7d". Give one value, or a dict
            by input.
        view: The asset is a view with no data of its own, so gates judge its inputs as they are now.
        table: The table that was checked.
        rows: How many rows were checked.
        fail_on: What blocks: "error" (a rule of severity `error` fails or cannot be evaluated), "warn" (a warning too)
            or "never".

    Examples:
        >>> record("orders", [{"rule": "totals_match", "status": "fail", "observed": 3}], ruleset="finance").blocked
        True
        >>> record("orders", {"totals_match": True, "signed_off": False}, ruleset="finance").failed_rules
        ['signed_off']
    """
    if isinstance(results, Mapping):
        results = [{"rule": rule, "status": status} for rule, status in results.items()]
    read = [result_of(each) for each in results]
    if not read:
        raise DQError("there are no results to record; give at least one, like {'rule': 'totals', 'status': 'pass'}")
    if rows is not None and not (isinstance(rows, int) and rows >= 0):
        raise DQError(f"rows is the number of rows that were checked, not {rows!r:.80}")
    build = {"whole": whole, "reads": reads, "view": view, "checked": {"ruleset": ruleset, "table": table}}
    recorder = Recorder(ledger, run_id, as_of, partition, fail_on, build)
    return recorder.record(recorder.begin(asset, upstream), ruleset, read, table=table, rows=rows)


def result_of(given: Mapping[str, Any]) -> RuleResult:
    """A result from its keys: `rule`, `status`, `observed`, `expected`, `message`, and those that describe a rule."""
    if not isinstance(given, Mapping) or not given.get("rule") or "status" not in given:
        raise DQError("each result is a dict with 'rule' and 'status', like {'rule': 'totals', 'status': 'pass'}")
    keys = {"check": "external", **given}
    name, status, observed, message = (keys.pop(key, None) for key in ("rule", "status", "observed", "message"))
    keys |= {"name": name, "expects": keys.pop("expected", None)}
    rule = ExternalRule(**keys)
    status = {"true": "pass", "false": "fail"}.get(word := str(status).lower(), word)
    if status not in get_args(Status):
        raise DQError(f"rule {rule.name!r}: its status is {word!r:.80}; use True, False or one of {get_args(Status)}")
    if not isinstance(observed, date | float | bool | None) and (observed := as_number(observed)) is None:
        raise DQError(f"rule {rule.name!r}: observed is a number, date or truth value; put words in 'message'")
    if message is None and status in ("fail", "warn", "error"):
        message = "reported as " + status + ("" if observed is None else f", observed {observed}")
    status = "warn" if status == "fail" and rule.severity == "warn" else status
    return RuleResult(rule, cast(Status, status), observed, None if message is None else str(message)[:2000])


def _exported_task() -> dict[str, Any]:
    """The task that started this process, from what Airflow exports to a BashOperator's command."""
    task = {key: os.environ.get(f"AIRFLOW_CTX_{key.upper()}") for key in ("dag_id", "dag_run_id", "task_id")}
    if not all(task.values()):
        return {}
    as_of, attempt = os.environ.get("AIRFLOW_CTX_LOGICAL_DATE"), os.environ.get("AIRFLOW_CTX_TRY_NUMBER")
    keys = {"run_id": task.pop("dag_run_id"), **task, "map_index": -1, "try_number": int(attempt or 1)}
    return keys | ({"as_of": as_of} if as_of else {})
