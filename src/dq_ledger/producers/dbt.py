"""Record a dbt build: each model's test results, and what it was built from."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from pathlib import Path
from typing import Any

from dq_ledger.base import scoring
from dq_ledger.base.names import listed
from dq_ledger.base.text import counted, score_text, table
from dq_ledger.errors import DataQualityError, DQError
from dq_ledger.ledger.history import History
from dq_ledger.ledger.ledger import LedgerLike
from dq_ledger.ledger.runs import Lineage, LoadFailure, Result, TaskRun
from dq_ledger.producers.dbt_artifacts import Artifact, Invocation, Relation, own_meta, read_invocation, was_built
from dq_ledger.producers.external import Recorder, result_of
from dq_ledger.producers.report import Report
from dq_ledger.producers.run_context import RunContext
from dq_ledger.rules.rule import CHECKS

RULESET, BUILT, FRESHNESS = "dbt", "dbt_built", "dbt_freshness"
_DIMENSIONS = {name: check.default_dimension for name, check in CHECKS.items()} | {"relationships": "consistency"}
_FROM_META = ("id", "previous_name", "dimension", "weight", "owner", "response")
_NO_TESTS, _NOT_BUILT, _NOT_TESTED = "built; it has no tests", "NOT BUILT", "built, but NOT TESTED"


@dataclass(frozen=True)
class DbtReport:
    """What was recorded of a dbt command. Printing it gives a table."""

    run_id: str
    reports: dict[str, Report] = field(default_factory=dict)
    """By asset, for those that have results."""
    without_results: dict[str, str] = field(default_factory=dict)
    """What became of each other asset."""
    unattached: list[str] = field(default_factory=list)
    """The tests that name no model, and so are not recorded."""
    freshness: dict[str, Report] = field(default_factory=dict)
    """By source, what `dbt source freshness` found."""

    @property
    def all_reports(self) -> list[tuple[str, Report]]:
        """Each report, with its asset. A source may have two."""
        return [*self.freshness.items(), *self.reports.items()]

    @property
    def blocked_assets(self) -> list[str]:
        """The assets whose tests or freshness block, or that dbt failed to build."""
        blocked = list(dict.fromkeys(asset for asset, report in self.all_reports if report.blocked))
        return blocked + [asset for asset, state in self.without_results.items() if state == _NOT_BUILT]

    @property
    def blocked(self) -> bool:
        return bool(self.blocked_assets)

    def raise_on_block(self) -> None:
        """Raise `DataQualityError` if any asset is blocked."""
        if self.blocked:
            raise DataQualityError(f"dbt left these blocked: {', '.join(self.blocked_assets[:20])}", self)

    def to_dict(self) -> dict[str, Any]:
        """The report as JSON values."""
        keys = ("run_id", "blocked", "blocked_assets", "without_results", "unattached")
        return {key: getattr(self, key) for key in keys} | {"assets": [r.to_dict() for _, r in self.all_reports]}

    def __str__(self) -> str:
        rows = [
            (asset, score_text(r.score), "BLOCKED" if r.blocked else "ok", ", ".join(r.failed_rules + r.warned_rules))
            for asset, r in self.all_reports
        ]
        rows += [(asset, "", state, "") for asset, state in self.without_results.items()]
        ending = [f"Not recorded, since it names no model: the test {name}" for name in self.unattached]
        ending.append(f"Recorded {counted(len({row[0] for row in rows}), 'asset')} as run {self.run_id}.")
        return "\n".join([table(("asset", "score", "state", "missed"), rows), "", *ending])


def record_dbt(
    run_results: Artifact | Sequence[Artifact],
    manifest: Artifact | None = None,
    *,
    ledger: LedgerLike = None,
    asset_name: str = "{name}",
    run_id: str | None = None,
    as_of: str | date | None = None,
    partition: str | None = None,
    fail_on: scoring.FailOn = "error",
    context: object = None,
) -> DbtReport:
    """Record the results of `dbt build`, failed or not, or of `dbt source freshness`.

    In an Airflow task, they become part of that task's run.

    Args:
        run_results: dbt's run_results.json or sources.json, as a file or as parsed JSON; or the target or project
            folder, for both. Several are taken as one build.
        manifest: dbt's manifest.json. By default the one beside the results.
        ledger: A `Ledger`, a folder or a URL. By default the one in `DQ_LEDGER`, or else the one that Airflow is set up
            with.
        asset_name: Each asset's name, made of `{name}`, `{package}`, `{database}`, `{schema}` and `{table}`.
        run_id: The run to record under. By default Airflow's, or else dbt's invocation.
        as_of: The time that the data stands for. By default the run's, and no later than dbt's end.
        partition: A label for the part of the data that was built.
        fail_on: What blocks: "error" (a rule of severity `error` fails or cannot be evaluated), "warn" (a warning too)
            or "never".
        context: What Cosmos gives to its callbacks. With it, a command that built and tested nothing is no error.

    Examples:
        >>> recorded = record_dbt("target/run_results.json", "target/manifest.json")
    """
    given = listed(run_results)
    if manifest is None:
        if not given or not isinstance(given[-1], str | os.PathLike):
            raise DQError("give dbt's manifest.json too, which says what each test belongs to")
        manifest = given[-1] if Path(given[-1]).is_dir() else Path(given[-1]).with_name("manifest.json")
    dbt = read_invocation(given, manifest, asset_name)
    recorder = Recorder(ledger, run_id, as_of, partition, fail_on)
    touched = [
        (key, relation, [result_of(each) for each in _test_results(relation, dbt)])
        for key, relation in dbt.relations.items()
        if key in dbt.results or any(test["unique_id"] in dbt.results for test in relation.tests)
    ]
    # Cosmos runs a command for each model, and that of an ephemeral model does nothing.
    if not touched and not dbt.freshness and context is None:
        raise DQError("dbt built and tested no model, so there is nothing to record; did its selection match any?")
    report = DbtReport(run_id or dbt.id, unattached=dbt.unattached)

    def begin(relation: Relation, ended: datetime) -> RunContext:
        nonlocal recorder, report
        run_context = recorder.begin(relation.asset, pin=False, run_id=dbt.id, as_of=ended)
        recorder, report = replace(recorder, ledger=run_context.ledger), replace(report, run_id=run_context.run.run_id)
        # Results that an earlier build left in target/ must not pass for today's.
        return replace(run_context, as_of=run_context.as_of if as_of else min(run_context.as_of, ended))

    for key, (ended, found) in dbt.freshness.items():
        relation = dbt.relations[key]
        run_context = begin(relation, ended)
        report.freshness[relation.asset] = recorder.record(
            run_context, FRESHNESS, [result_of(_freshness(found))], **_place(relation)
        )
    for key, relation, results in touched:
        run_context = begin(relation, dbt.ended)
        if key in dbt.results:
            inputs, adds = [dbt.relations[p].asset for p in relation.parents], relation.incremental
            run_context = recorder.built_from(
                run_context, inputs, dbt.began, view=relation.view, incremental=adds and not relation.refreshed
            )
        fault = _build_fault(key, dbt)
        if not results or not (fault or any(result.status != "skipped" for result in results)):
            report.without_results[relation.asset] = _record_build(run_context, relation, failed=bool(fault))
            continue
        standing = _standing_misses(run_context, rebuilt=key in dbt.results)
        results += [result_of(fault)] if fault else [result_of(_again(r)) for r in standing.values() if r.rule == BUILT]
        results = [
            result_of(_again(standing[r.rule])) if r.status == "skipped" and r.rule in standing else r for r in results
        ]
        report.reports[relation.asset] = recorder.record(run_context, RULESET, results, **_place(relation))
    return report


def _place(relation: Relation) -> dict[str, Any]:
    return {"table": relation.node.get("relation_name"), "source": RULESET}


def _freshness(found: Mapping[str, Any]) -> dict[str, Any]:
    """A source's result. It observes the age in seconds, since the newest load time is a cell."""
    keys = {"rule": FRESHNESS, "check": "freshness", "dimension": "freshness"}
    status = {"pass": "pass", "warn": "warn", "error": "fail"}.get(str(found["status"]).lower())
    if status is None:
        return keys | {"status": "error", "message": "dbt could not read the source's age; its log has the cause"}
    limits = {
        key: f"{limit['count']} {limit['period']}{'s' * (limit['count'] != 1)}"
        for key in ("error_after", "warn_after")
        if (limit := (found.get("criteria") or {}).get(key)) and limit.get("count") is not None
    }
    missed = limits.get("warn_after" if status == "warn" else "error_after", "its limit")
    return keys | {
        "status": status,
        "severity": "warn" if list(limits) == ["warn_after"] else "error",
        "observed": round(found["max_loaded_at_time_ago_in_s"]),
        "expected": f"<= {next(iter(limits.values()))}" if limits else None,
        "message": None if status == "pass" else f"the source's newest row is older than {missed}",
    }


def _record_build(run_context: RunContext, relation: Relation, *, failed: bool) -> str:
    """Record a build that has no test results."""
    if not failed:
        run_context.ledger.record(Lineage(**run_context.event_fields()))
    if failed or relation.tests:
        run_context.ledger.record(
            LoadFailure(**run_context.event_fields() | {"inputs": (), "task_id": run_context.task_id or "dbt"})
        )
    return _NOT_BUILT if failed else _NOT_TESTED if relation.tests else _NO_TESTS


def _build_fault(key: str, dbt: Invocation) -> dict[str, Any] | None:
    if key not in dbt.results or was_built(dbt.results[key]):
        return None
    status = dbt.results[key]["status"]
    skipped = "dbt skipped this model after a failure before it, so the table is not up to date"
    message = skipped if status == "skipped" else "dbt failed to build this model; its log has the cause"
    return {"rule": BUILT, "check": BUILT, "status": "fail", "dimension": "freshness", "message": message}


def _test_results(relation: Relation, dbt: Invocation) -> Iterator[dict[str, Any]]:
    """dbt's own messages are never read: a database's error may quote a cell."""
    built = not _build_fault(relation.node["unique_id"], dbt)
    names = [str(own_meta(test).get("name") or test["name"])[:400] for test in relation.tests]
    uses = Counter(names)
    for name, test in zip(names, relation.tests, strict=True):
        ran, meta = dbt.results.get(test["unique_id"], {}), own_meta(test)
        check = (test.get("test_metadata") or {}).get("name") or "dbt_test"
        status, failures, message = ran.get("status"), ran.get("failures"), None
        if status is None or (status == "skipped" and not built):
            status, message = "skipped", "dbt did not run it"
        elif status in ("fail", "warn"):
            message = f"dbt's test found {counted(failures, 'failure')}" if isinstance(failures, int) else None
        elif status != "pass":
            cause = "skipped it, though the model was built" if status == "skipped" else "could not run it"
            status, message = "error", f"dbt {cause}; its log has the cause"
        yield {
            "dimension": _DIMENSIONS.get(check),
            **{key: meta[key] for key in _FROM_META if key in meta and uses[name] == 1},
            "rule": name if uses[name] == 1 else f"{name}_{test['unique_id'].rpartition('.')[2][-90:]}",
            "check": check,
            "column": (test.get("column_name") or "").strip('"`') or None,
            "severity": "warn" if str(test.get("config", {}).get("severity")).lower() == "warn" else "error",
            "status": status,
            "observed": failures if status in ("pass", "warn", "fail") else None,
            "message": message,
        }


def _standing_misses(run_context: RunContext, *, rebuilt: bool) -> dict[str, Result]:
    """The tests that failed when the asset was last recorded. Running only its other tests must not hide them."""
    history = History(run_context.ledger, run_context.asset)
    head = next(iter(history.backwards(history.head, batch=1)), None)
    newest = head.carry.rulesets.get(RULESET) if head else None
    if newest is None or newest.as_of > run_context.as_of:
        return {}
    for event in history.backwards(history.head, batch=1):
        rebuilt = rebuilt or isinstance(event, Lineage)
        if isinstance(event, TaskRun) and (event.key, event.ruleset) == (newest.key, RULESET):
            missed = filter(scoring.misses, event.results if event.partition == run_context.partition else ())
            return {result.rule: result for result in missed if not (rebuilt and result.rule == BUILT)}
    return {}


def _again(result: Result) -> Mapping[str, Any]:
    note = " (as last recorded: dbt has not run it since)"
    keys = {"rule": result.rule, "status": result.status, "observed": result.observed_text}
    return {**result.definition, **keys, "message": (result.message or "").removesuffix(note) + note}
