"""What Airflow learns about this package through its provider entry point."""

import argparse
from typing import Any


def _option(description: str, example: str | None = None, default: str | None = None) -> dict[str, Any]:
    return {
        "description": description,
        "version_added": "0.1.0",
        "type": "string",
        "example": example,
        "default": default,
    }


def get_provider_info() -> dict[str, Any]:
    """The provider's settings, task decorators and commands."""
    return {
        "package-name": "airflow-dq-ledger",
        "name": "dq-ledger",
        "description": "Data quality checks, an immutable ledger of results, and gates.",
        "task-decorators": [
            {"name": "dq_check", "class-name": "dq_ledger.airflow.check_decorator.dq_check"},
            {"name": "dq_screen", "class-name": "dq_ledger.airflow.screen_operator.dq_screen"},
        ],
        "triggers": [{"integration-name": "dq-ledger", "python-modules": ["dq_ledger.airflow.trigger"]}],
        "cli": ["dq_ledger.airflow.provider.commands"],
        "config": {
            "dq": {
                "description": "Data quality checks and gates.",
                "options": {
                    "results_path": _option(
                        "The ledger: a folder or fsspec URL that every worker can reach.", "s3://bucket/dq"
                    ),
                    "results_conn_id": _option("The connection that holds the ledger's credentials.", "aws_default"),
                    "on_block": _option("What a closed gate does: skip, fail, wait or warn.", default="skip"),
                    "project": _option("The project file. A relative path is from the DAGs folder.", "quality/dq.yaml"),
                    "attach": _option(
                        "Whether DAGs get the project's checks and gates: off, observe or enforce.", default="off"
                    ),
                },
            }
        },
    }


def commands() -> list[Any]:
    """`airflow dq`, which is the same command as `dq`."""
    from airflow.cli.cli_config import ActionCommand, Arg, lazy_load_command

    rest = Arg(("arguments",), nargs=argparse.REMAINDER, help="A dq command, such as `status`. `dq --help` lists them.")
    run = lazy_load_command("dq_ledger.cli.app.main_under_airflow")
    return [ActionCommand(name="dq", help="Data quality checks, history and gates", func=run, args=(rest,))]
