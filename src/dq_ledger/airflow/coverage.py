"""How much of a project the DAGs guard, and what is wrong with it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from dq_ledger.airflow import settings, wiring
from dq_ledger.airflow.attaching import is_named, left_alone
from dq_ledger.airflow.doctor import Finding
from dq_ledger.airflow.project_tasks import import_target
from dq_ledger.base.names import asset_name, first_few, listed
from dq_ledger.base.scoring import as_fail_on
from dq_ledger.base.text import counted
from dq_ledger.engine.slices.slicing import Slicing
from dq_ledger.errors import DQError
from dq_ledger.gates.policy import as_policy
from dq_ledger.project.file import Entry, Project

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
            "No DAG checks": self.unchecked,
            "No gate holds": self.ungated,
            "Loaded, and not in the project": self.not_in_project,
            "Left alone": [f"{dag_id} ({why})" for dag_id, why in self.left_alone.items()],
        }
        return "\n  ".join(
            [
                f"DAGs check {len(self.checked):,} of the project's {counted(self.assets, 'asset')}, "
                f"and {len(self.gated):,} of {consumers} have a gate; [dq] attach is {self.attach}.",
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


def examine_project(project: Project) -> Iterator[Finding]:
    """The mistakes that would fail an asset's check or gate only when it runs."""
    for name in project.names:
        try:
            if not _has_rules_in_force(project[name]):
                yield Finding(
                    "unreviewed", name, f"no rule is in force, so its gates stay closed; run: dq review {project.file}"
                )
        except DQError as error:
            yield Finding("bad_project", name, str(error))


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
