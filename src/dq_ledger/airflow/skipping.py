"""Skip all that is downstream of a running task.

Airflow's own ways fall short. AirflowSkipException lets `all_done` and `none_failed` tasks run. SkipMixin misses the
instances of a task that is already expanded, and ends the task as a success, which emits its outlets.
"""

from typing import Any

from dq_ledger.airflow import internals
from dq_ledger.airflow.task_context import task_states
from dq_ledger.ledger.runs import RunKey


def skip_downstream(context: Any) -> None:
    ti = context["ti"]
    gate = context["dag"].get_task(ti.task_id)
    held = [task for task in gate.get_flat_relatives(upstream=False) if not task.is_teardown]
    if not held:
        return
    group = gate.get_closest_mapped_task_group()
    instances: list[str | tuple[str, int]] = []
    for task in held:
        if group is not None and any(each.group_id == group.group_id for each in task.iter_mapped_task_groups()):
            # In a mapped group, each gate holds back its own branch.
            instances.append((task.task_id, ti.map_index))
        elif task.get_needs_expansion():
            states = task_states(ti, RunKey(ti.dag_id, ti.run_id), task.task_id)
            instances += [(task.task_id, index) for index in states]
        else:
            instances.append(task.task_id)
    internals.skip_instances(ti, [task.task_id for task in held], instances)
