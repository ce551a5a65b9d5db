"""What `dq doctor` finds: problems in the set-up, in how DAGs wire their checks and gates, and in a project."""

import logging
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any
from uuid import uuid4

from structlog.testing import capture_logs

from dq_ledger.airflow import internals, settings, wiring
from dq_ledger.airflow.assets import quality_settings
from dq_ledger.airflow.attaching import DQProjectCheck, left_alone
from dq_ledger.airflow.openlineage import provider_is_missing
from dq_ledger.airflow.project_tasks import import_target
from dq_ledger.airflow.provider import get_provider_info
from dq_ledger.airflow.wiring import is_named
from dq_ledger.base.names import asset_name, first_few, listed, suggestion
from dq_ledger.base.scoring import as_fail_on
from dq_ledger.base.text import counted
from dq_ledger.engine.slices.slicing import Slicing
from dq_ledger.errors import DQError, install_extra
from dq_ledger.gates.policy import as_policy
from dq_ledger.ledger.chain import prove_create_if_absent
from dq_ledger.ledger.history import History
from dq_ledger.ledger.ledger import Ledger
from dq_ledger.ledger.runs import RUNS, TaskRun
from dq_ledger.project.file import Entry, Project, read_project
from dq_ledger.rules.ruleset import RuleSet, as_ruleset

# Not `one_failed` and `all_failed`: tasks under those are there to handle a failure.
_NOT_STOPPED_BY_FAILURE = ("all_done", "one_done", "none_skipped", "all_done_min_one_success")

# A template that needs the run's logical date, and does not provide for a run that has none.
_DATED = re.compile(
    r"\{\{(?![^}]*\b(?:default|defined|or|if)\b)[^}]*?"
    r"(?<![\w.'\"])(ds|ts|ds_nodash|ts_nodash\w*|logical_date|data_interval_start|data_interval_end)\b[^}]*\}\}"
)


@dataclass(frozen=True)
class SetupProblem:
    """One problem: its kind, where it is, and what to do."""

    code: str
    where: str
    message: str


def load_quietly(folder: Path | None) -> tuple[list[Any], dict[str, str]]:
    """The DAGs, and each broken file's error. Airflow's log of the loading would only repeat those, and bury them."""
    before = logging.root.manager.disable
    logging.disable()
    try:
        with capture_logs():
            return internals.load_dags(folder)
    finally:
        logging.disable(before)


def examine_ledger(ledger: Ledger) -> Iterator[SetupProblem]:
    """Whether the ledger can be listed, written and read back. It leaves one small object in `probes/`."""
    try:
        ledger.store.names(RUNS.name)
        path = f"probes/{uuid4().hex}"
        if ledger.store.claim(path, b"dq doctor\n") != ledger.store.read([path])[0]:
            yield SetupProblem("ledger", ledger.location, "an object that was just written cannot be read back")
        prove_create_if_absent(ledger.store)
    except DQError as error:
        yield SetupProblem("ledger", ledger.location, str(error))


def examine_providers() -> Iterator[SetupProblem]:
    """Whether an Airflow provider is missing, or another claims our decorators, settings or command."""
    if provider_is_missing():
        message = f"no OpenLineage event is sent until its provider is installed: {install_extra('openlineage')}"
        yield SetupProblem("missing_provider", "[openlineage]", message)
    ours = get_provider_info()
    for entry in entry_points(group="apache_airflow_provider"):
        theirs = entry.load()()
        if theirs["package-name"] != ours["package-name"] and (shared := sorted(_claims(ours) & _claims(theirs))):
            message = (
                f"it also claims {', '.join(shared)}, and Airflow can use only one package for that; uninstall one"
            )
            yield SetupProblem("name_clash", theirs["package-name"], message)


def examine_dags(dags: Iterable[Any], ledger: Ledger | None, on_block: str) -> Iterator[SetupProblem]:
    """The problems in these DAGs' wiring. Checks from outside them are looked for in the ledger, if there is one."""
    tasks = sorted((task for dag in dags for task in dag.tasks), key=_where)
    # For each checked asset, its rulesets; None stands for one that is only known at run time.
    checked: dict[str, list[RuleSet | None]] = {}
    for task in tasks:
        if asset := wiring.checked_asset(task):
            checked.setdefault(asset, [])
            try:
                checked[asset].append(_ruleset(task))
            except DQError as error:
                checked[asset].append(None)
                yield SetupProblem("bad_rules", _where(task), str(error))
    gates = [task for task in tasks if getattr(task, "gated_assets", None)]
    for gate in gates:
        for asset in gate.gated_assets:
            if type(asset).__name__ not in ("AssetAlias", "AssetUriRef"):  # Those have no name until they run.
                yield from _unsatisfiable(gate, asset_name(asset), checked, ledger)
    yield from _bypasses(gates, on_block)
    yield from _conflicts(tasks)
    yield from _undated(tasks)


def _claims(info: dict[str, Any]) -> set[str]:
    decorators = {f"@task.{decorator['name']}" for decorator in info.get("task-decorators", ())}
    return decorators | {f"the [{section}] settings" for section in info.get("config", {})}


def _where(task: Any) -> str:
    return f"{task.dag.dag_id}.{task.task_id}"


def _ruleset(task: Any) -> RuleSet | None:
    given = wiring.argument(task, "ruleset") or quality_settings(wiring.argument(task, "asset")).get("ruleset")
    if rules := wiring.argument(task, "rules"):
        given = RuleSet(name=task.task_id, rules=rules)
    if not isinstance(given, RuleSet | dict | str | Path) or "{{" in str(given if isinstance(given, str) else ""):
        return None
    ruleset = as_ruleset(given, Path(task.dag.fileloc).parent)
    return None if getattr(task, "python_callable", None) else ruleset


def _unsatisfiable(
    gate: Any, asset: str, checked: dict[str, list[RuleSet | None]], ledger: Ledger | None
) -> Iterator[SetupProblem]:
    rulesets = [ruleset for ruleset in checked.get(asset, ()) if ruleset]
    rules = {name for each in rulesets for rule in each.rules for name in (rule.name, rule.uid, rule.previous_name)}
    names = {ruleset.name for ruleset in rulesets}
    for task_run in _checked_elsewhere(ledger, asset) if ledger else ():
        if task_run.ruleset not in {ruleset.name for ruleset in rulesets}:
            names.add(task_run.ruleset)
            rules |= {name for result in task_run.results for name in (result.rule, result.rule_uid)}
    if asset not in checked and not names:
        message = f"nothing checks {asset!r}{suggestion(asset, checked)}, so the gate can never open; add a check"
        yield SetupProblem("unchecked_asset", _where(gate), message)
    elif gate.policy and None not in checked.get(asset, ()):
        for rule in (rule for rule in gate.policy.must_pass if rule not in rules):
            hint = suggestion(rule, filter(None, rules))
            yield SetupProblem(
                "unknown_rule", _where(gate), f"must_pass names {rule!r}, which is not a rule of {asset!r}{hint}"
            )
        if (name := gate.policy.ruleset) and name not in names:
            hint = suggestion(name, names)
            yield SetupProblem("unknown_ruleset", _where(gate), f"{asset!r} has no ruleset {name!r}{hint}")


def _checked_elsewhere(ledger: Ledger, asset: str) -> list[TaskRun]:
    history = History(ledger, asset)
    newest = history.carry(history.head).rulesets.values()
    return [event for run in newest for event in history.events(run.first, run.last) if isinstance(event, TaskRun)]


def _bypasses(gates: list[Any], on_block: str) -> Iterator[SetupProblem]:
    for dag in {gate.dag.dag_id: gate.dag for gate in gates}.values():
        own = [gate for gate in gates if gate.dag is dag]
        before = {name for gate in own for name in (gate.task_id, *gate.get_flat_relative_ids(upstream=True))}
        for task in (task for task in dag.tasks if task.task_id not in before and not task.is_teardown):
            holders = [gate for gate in own if task.task_id in gate.get_flat_relative_ids(upstream=False)]
            if not holders and not task.is_setup:
                message = f"it does not wait for the gate {own[0].task_id}; put it downstream of the gate"
                yield SetupProblem("bypass", _where(task), message)
            elif holders and all(_slips_past(task, gate, on_block) for gate in holders):
                message = f"its trigger_rule lets it run while the gate {holders[0].task_id} is closed"
                yield SetupProblem("bypass", _where(task), message)


def _slips_past(task: Any, gate: Any, on_block: str) -> bool:
    rule = getattr(task.trigger_rule, "value", task.trigger_rule)
    held = {gate.task_id, *gate.get_flat_relative_ids(upstream=False)}
    starts_early = rule == "always" or (rule in ("one_success", "one_done") and not task.upstream_task_ids <= held)
    gate_fails = (getattr(gate, "on_block", "wait") or on_block) in ("fail", "wait")
    return starts_early or (gate_fails and rule in _NOT_STOPPED_BY_FAILURE)


def _undated(tasks: list[Any]) -> Iterator[SetupProblem]:
    for task in tasks:
        if next(wiring.schedule_assets(task.dag), None) is None or internals.waits_for_the_clock(task.dag.timetable):
            continue
        texts = [wiring.argument(task, name) for name in task.template_fields]
        with suppress(DQError):  # That is a finding of its own.
            ruleset = _ruleset(task) if wiring.checked_asset(task) else None
            if isinstance(task, DQProjectCheck):
                entry = read_project(task.project_file)[task.recorded_as]
                ruleset, texts = entry.ruleset(), [entry.keys.get("where"), entry.data_path]
            texts += [text for rule in (ruleset.rules if ruleset else ()) for text in rule.sql_texts.values()]
        if found := _DATED.search(str(texts)):
            message = f"{found[0]} fails in a run that an asset starts, which has no logical date; "
            way_out = "check the new rows with `by`" if wiring.checked_asset(task) else "use {{ dag_run.run_after }}"
            yield SetupProblem("no_logical_date", _where(task), message + way_out)


def _conflicts(tasks: list[Any]) -> Iterator[SetupProblem]:
    attached: dict[str, list[tuple[Any, str]]] = {}
    for task in tasks:
        for asset in (*task.inlets, *task.outlets, wiring.argument(task, "asset"), *wiring.schedule_assets(task.dag)):
            if ruleset := quality_settings(asset).get("ruleset"):
                meant = (Path(task.dag.fileloc).parent / ruleset).resolve() if isinstance(ruleset, str) else ruleset
                attached.setdefault(asset_name(asset), []).append(((ruleset, meant), task.dag.dag_id))
    for asset, [((first, first_meant), first_dag), *others] in attached.items():
        other = next((dag for (ruleset, meant), dag in others if ruleset != first and meant != first_meant), None)
        if other:
            message = f"asset_quality gives it one ruleset in {first_dag} and another in {other}; define the asset once"
            yield SetupProblem("two_rulesets", asset, message)


_LISTED = 8
_GATE_ARGUMENTS = ("on_block", "timeout", "poke_interval")


@dataclass(frozen=True)
class Coverage:
    """Each list has the names of assets, but for the last two."""

    attach: str
    assets: int
    checked: list[str]
    unchecked: list[str]
    # Some task emits them, and the project has no asset of that name.
    not_in_project: list[str]
    # Each DAG that is scheduled on a project's asset, as "DAG on ASSET".
    gated: list[str]
    ungated: list[str]
    # Why, by DAG.
    left_alone: dict[str, str]

    def __str__(self) -> str:
        consumers = counted(len(self.gated) + len(self.ungated), "consumer")
        gaps = {
            "Assets that no DAG checks": self.unchecked,
            "Consumers without a gate": self.ungated,
            "Assets that DAGs load, but the project lacks": self.not_in_project,
            "DAGs to which nothing is attached": [f"{dag_id} ({why})" for dag_id, why in self.left_alone.items()],
        }
        return "\n  ".join(
            [
                f"DAGs check {len(self.checked):,} of the project's {counted(self.assets, 'asset')}, "
                f"and gates guard {len(self.gated):,} of {consumers}; [dq] attach is {self.attach}.",
                *(f"{what}: {first_few(names, _LISTED)}" for what, names in gaps.items() if names),
            ]
        )


def coverage(project: Project, dags: Iterable[Any]) -> Coverage:
    """Which of the project's assets these DAGs check and gate."""
    checked, emitted, gated, ungated, alone = set(), set(), [], [], {}
    for dag in sorted(dags, key=lambda each: each.dag_id):
        checked |= {wiring.checked_asset(task) for task in dag.tasks}
        loaded = _names(each for task in dag.tasks for each in task.outlets)
        gates = _names(each for task in dag.tasks if wiring.is_gate(task) for each in task.gated_assets)
        schedule = sorted(filter(project.__contains__, _names(wiring.schedule_assets(dag))))
        gated += [f"{dag.dag_id} on {name}" for name in schedule if name in gates]
        ungated += [f"{dag.dag_id} on {name}" for name in schedule if name not in gates]
        emitted |= loaded
        is_attached = any("project_file" in vars(task) for task in dag.tasks if not task.is_mapped)
        if (schedule or any(name in project for name in loaded)) and not is_attached and (why := left_alone(dag)):
            alone[dag.dag_id] = why
    return Coverage(
        attach=settings.attach_mode(),
        assets=len(project.names),
        checked=[name for name in project.names if name in checked],
        unchecked=[name for name in project.names if name not in checked],
        not_in_project=sorted(emitted - set(project.names)),
        gated=gated,
        ungated=ungated,
        left_alone=alone,
    )


def examine_project(project: Project) -> Iterator[SetupProblem]:
    """The mistakes that would fail an asset's check or gate only when it runs."""
    for name in project.names:
        try:
            if not _has_rules_in_force(project[name]):
                yield SetupProblem(
                    "unreviewed", name, f"no rule is in force, so its gates stay closed; run: dq review {project.file}"
                )
        except DQError as error:
            yield SetupProblem("bad_project", name, str(error))


def _has_rules_in_force(entry: Entry) -> bool:
    keys = entry.keys
    as_policy({key: value for key, value in keys.get("gate", {}).items() if key not in _GATE_ARGUMENTS}, {})
    as_fail_on(keys.get("fail_on", "error"))
    Slicing.of(keys.get("by"), keys.get("lookback"), keys.get("changed"), whole=keys.get("whole"))
    for path in listed(keys.get("alert")):
        import_target(path)
    if entry.has_rules and entry.table and not (keys.get("conn_id") or keys.get("source")):
        raise DQError(f"no database is named; add conn_id to {entry.file}")
    return not entry.has_rules or not all(rule.skipped for rule in entry.ruleset().rules)


def _names(assets: Iterable[Any]) -> set[str]:
    return {asset_name(each) for each in assets if isinstance(each, str) or is_named(each)}
