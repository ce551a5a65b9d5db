"""How commands print. Standard output holds the answer alone; notes, progress and errors go to standard error."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from time import monotonic
from typing import Any

from dq_ledger.base.redact import without_secrets
from dq_ledger.base.text import dq_command, printable, table

# Bound now, because `main` sends whatever libraries print to standard error.
answer_stream = sys.stdout

PASSED, BLOCKED, COULD_NOT_RUN = 0, 1, 2


def say(text: object = "") -> None:
    """Print part of the answer."""
    print(printable(str(text)), file=answer_stream, flush=True)


def note(text: object) -> None:
    """Print something that is not the answer."""
    print(printable(str(text)), file=sys.stderr)


def say_json(value: Any) -> None:
    """Print the answer as one JSON value."""
    import orjson

    answer_stream.flush()
    # JSON is UTF-8, whatever the terminal's encoding.
    answer_stream.buffer.write(orjson.dumps(value, default=str, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE))
    answer_stream.flush()


def answer(value: Any, as_json: bool) -> None:
    """Print something that has a `to_dict` and a text."""
    say_json(value.to_dict()) if as_json else say(value)


def say_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print the answer as a table that cuts no cell short."""
    say(table(headers, rows))


def command(ledger: str | None, *words: str) -> str:
    """A `dq` command to paste. `ledger` is the present command's --ledger, which DQ_LEDGER may have supplied."""
    named = ledger and ledger != os.environ.get("DQ_LEDGER")
    return dq_command(*words, ledger=without_secrets(str(ledger)) if named else None)


def ask(question: str) -> str:
    """Read a line, with editing and history at a terminal."""
    if sys.stdin.isatty():
        with suppress(ImportError):
            import readline  # noqa: F401
    # Line editing works only on the real standard output.
    with redirect_stdout(answer_stream):
        return input(question)


@contextmanager
def working(what: str) -> Iterator[Callable[[str], None]]:
    """Show a spinner and the time taken, on a terminal. Gives a function that says what is being done now.

    Without a terminal, that prints a line at most every ten seconds.
    """
    if not sys.stderr.isatty():
        last = monotonic()

        def now_and_then(step: str) -> None:
            nonlocal last
            if monotonic() - last >= 10:
                last = monotonic()
                note(step)

        yield now_and_then
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task(printable(what))
        yield lambda step: progress.update(task, description=printable(step))
