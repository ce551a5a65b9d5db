"""`airflow dq`: the same command as `dq`."""

import argparse

from airflow.cli.cli_config import ActionCommand, Arg, lazy_load_command


def commands() -> list[ActionCommand]:
    """What the provider adds to Airflow's command line."""
    rest = Arg(("arguments",), nargs=argparse.REMAINDER, help="A dq command, such as `status`. `dq --help` lists them.")
    run = lazy_load_command("dq_ledger.cli.app.main_under_airflow")
    return [ActionCommand(name="dq", help="Data quality checks, history and gates", func=run, args=(rest,))]
