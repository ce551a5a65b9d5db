"""The `dq` command: its subcommands, and how it ends."""

import argparse
import atexit
import gc
import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from importlib import import_module
from io import TextIOWrapper
from typing import Annotated

import typer

from dq_ledger.cli import output
from dq_ledger.errors import DQError

# Each command is the function of that name in cli/commands/NAME.py.
_COMMANDS = {
    "Check": ("init", "run", "check", "diff", "screen", "record"),
    "Gate": ("gate", "why", "mend", "impact", "waive", "retire"),
    "Look": ("status", "history", "sql", "report", "serve", "demo"),
    "Write rules": ("profile", "suggest", "review", "backtest", "import_", "export", "schema"),
    "Maintain": ("doctor", "verify", "compact", "upgrade", "lineage"),
}


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        output.say(version("airflow-dq-ledger"))
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version, and exit.")
    ] = False,
) -> None:
    """The options that come before a command."""


def build_app() -> typer.Typer:
    app = typer.Typer(
        name="dq",
        help="Check data, read the ledger of results, and ask gates. "
        "A command exits with 0 if the data passed or the gate is open, with 1 if the data is blocked or the gate is "
        "closed, and with 2 if it could not run.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_options)
    for names in _COMMANDS.values():
        for name in names:
            command = getattr(import_module(f"dq_ledger.cli.commands.{name}"), name)
            if isinstance(command, typer.Typer):
                app.add_typer(command, name=name)
            else:
                # Left to itself, the list of commands would cut each summary short.
                app.command(name.rstrip("_"), short_help=command.__doc__.splitlines()[0])(command)
    return app


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command, and exit with its status."""
    # Looking for garbage among freshly imported modules, and again at exit, would be a quarter of a short command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    output.answer_stream = sys.stdout
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    arguments = sys.argv[1:] if arguments is None else list(arguments)
    wants_help = not arguments or not {"-h", "--help"}.isdisjoint(arguments)
    try:
        # Airflow and some drivers log to standard output, which must hold the answer alone.
        with redirect_stdout(sys.stdout if wants_help else sys.stderr):
            build_app()(arguments, prog_name="dq")
    except DQError as error:
        output.note(f"dq: {error}")
        sys.exit(output.COULD_NOT_RUN)
    except Exception:
        # A fault of ours must not exit with 1, which scripts read as a verdict.
        sys.excepthook(*sys.exc_info())
        sys.exit(output.COULD_NOT_RUN)


def main_under_airflow(parsed: argparse.Namespace) -> None:
    """`airflow dq`. Airflow has bound its log to standard output, so the answer gets a descriptor of its own."""
    sys.stdout.flush()
    with os.fdopen(os.dup(1), "w", encoding=sys.stdout.encoding) as answer, redirect_stdout(answer):
        os.dup2(2, 1)
        main(parsed.arguments)
