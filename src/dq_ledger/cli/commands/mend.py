"""dq mend"""

import getpass
import os
import sys
from contextlib import ExitStack
from typing import TYPE_CHECKING, Annotated

import typer

from dq_ledger.base.times import parse_duration
from dq_ledger.cli import output
from dq_ledger.cli.options import AssetArgument, JsonOption, LedgerOption, open_ledger, refuse_unless
from dq_ledger.errors import DQError
from dq_ledger.host import host

if TYPE_CHECKING:
    from dq_ledger.gates.applying import AirflowApi
    from dq_ledger.gates.mending import MendPlan


def mend(
    asset: AssetArgument,
    apply: Annotated[bool, typer.Option("--apply", help="Carry the steps out in Airflow.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="With --apply, do not ask for confirmation.")] = False,
    airflow_url: Annotated[
        str | None, typer.Option(metavar="URL", help="Airflow's address. By default it is the [api] base_url setting.")
    ] = None,
    user: Annotated[
        str | None, typer.Option(metavar="NAME", envvar="DQ_AIRFLOW_USER", help="Your login in Airflow.")
    ] = None,
    timeout: Annotated[str, typer.Option(metavar="DURATION", help="With --apply, how long one step may take.")] = "1h",
    ledger: LedgerOption = None,
    json: JsonOption = False,
) -> None:
    """List the steps that close an asset's faults and get its consumers running again.

    The steps check the asset again, rebuild what was built from bad data, and run each held consumer once.

    To reach Airflow it takes your token from AIRFLOW_CLI_TOKEN. With --user, it takes your password from
    DQ_AIRFLOW_PASSWORD, or asks for it. With neither, it plans from the ledger alone.

    --apply assumes that you have repaired the rows, and leaves out steps that someone else has taken. It stops with
    status 1 if a task fails or does not help, a step needs a person or takes too long, or a DAG is paused. It also
    stops if the plan gains a DAG or a failed load that you did not see.
    """
    from dq_ledger.cli.viewing import open_views
    from dq_ledger.gates.applying import AirflowApiError, StepFailedError, apply_plan, tasks_to_clear
    from dq_ledger.gates.mending import make_plan

    refuse_unless(apply, "--apply", yes=yes)
    source, patience = open_ledger(ledger), parse_duration(timeout)
    with ExitStack() as stack:
        api = None
        try:
            api = _sign_in(stack, airflow_url, user, needed=apply or bool(airflow_url))
            plan = make_plan(source, asset, views=open_views(source), airflow=api)
        except AirflowApiError as error:
            if apply:
                raise
            output.note(f"{error}. This plan is from the ledger alone.")
            plan = make_plan(source, asset)
        if not (apply and api and plan.steps):
            output.answer(plan, json)
            return
        (output.note if json else output.say)(f"{plan}\n")
        # Two Airflows with the same DAGs also have the same ids for their scheduled runs.
        output.note(f"Airflow: {api.url}")
        for line in tasks_to_clear(plan, api):
            output.note(line)
        if not yes:
            _confirm(plan)

        def plan_again() -> "MendPlan":
            return make_plan(source, asset, airflow=api, optional=plan.optional)

        try:
            apply_plan(plan, plan_again, api, timeout=patience, tell=output.note)
        except StepFailedError as error:
            output.note(f"Stopped: {error}\nIt is safe to run this command again.\n")
            output.answer(plan_again(), json)
            raise typer.Exit(output.BLOCKED) from None
        output.say_json(plan_again().to_dict()) if json else output.say(f"Done: {plan.asset} holds back no consumer.")


def _sign_in(stack: ExitStack, url: str | None, user: str | None, *, needed: bool) -> "AirflowApi | None":
    from dq_ledger.gates.applying import AirflowApiError, airflow_api

    token, login = os.environ.get("AIRFLOW_CLI_TOKEN", "").strip(), None
    if user:
        password = os.environ.get("DQ_AIRFLOW_PASSWORD")
        if password is None and not sys.stdin.isatty():
            raise AirflowApiError("your password cannot be asked for without a terminal; set DQ_AIRFLOW_PASSWORD")
        token, login = "", (user, password or getpass.getpass(f"Airflow password of {user}: "))
    if not (token or login):
        if needed:
            raise AirflowApiError("to reach Airflow, set AIRFLOW_CLI_TOKEN to your token, or give --user")
        return None
    # A token is never sent to an address that was only guessed.
    if not (url := url or host().api_url()):
        raise AirflowApiError("Airflow's address is not known; give --airflow-url, or set [api] base_url")
    return stack.enter_context(airflow_api(url, token, login))


def _confirm(plan: "MendPlan") -> None:
    if not sys.stdin.isatty():
        raise DQError("nothing was done, since there is no terminal at which to confirm the steps; add --yes")
    repaired = "Are the repairs done, and shall" if any(step.action == "repair" for step in plan.steps) else "Shall"
    if not typer.confirm(f"{repaired} Airflow take these steps?", err=True):
        raise typer.Exit(output.BLOCKED)
