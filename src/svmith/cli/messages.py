"""What a command tells the person at the terminal, on standard error."""

import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

from svmith.data.output import whole_file
from svmith.report.words import printable

COMMAND_LINE: ContextVar[list[str]] = ContextVar("arguments")
_PATIENCE = 1.0  # seconds of work before a bar appears


def say(message: str) -> None:
    """Print one message."""
    with suppress(OSError):
        print(printable(message), file=sys.stderr, flush=True)


def say_doubts(record: dict[str, Any]) -> None:
    """Print the guesses about a table that its user should look at."""
    for doubt in record["doubts"]:
        say(f"svmith: note: {doubt}")


def announce_compiling() -> None:
    """Make a first run say why it waits. This imports numba."""
    from svmith.runtime.compiler import announce_compilation

    announce_compilation(lambda notice: say(f"svmith: {notice}"))


def write_report(page: Any, path: str) -> None:
    """Write a `report.page.Page`, with the command that made it, and say so."""
    from svmith.report.page import page_html

    html = page_html(page, shlex.join(["svmith", *COMMAND_LINE.get()]))
    with whole_file(path) as stream:
        stream.write(html)
    say(f"Wrote the report to {path}.")


@contextmanager
def progress(stage: str, show: bool = True) -> Iterator[Callable[..., None]]:
    """Show a bar on a terminal while long work runs.

    Yields `update(share=None, stage=None)`, where `share` goes from 0 to 1.
    """
    if not (show and sys.stderr.isatty()):
        yield lambda share=None, stage=None: None
        return

    from threading import Timer

    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    bar = Progress(
        *columns,
        TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
    )
    task = bar.add_task(stage, total=None)

    def update(share: float | None = None, stage: str | None = None) -> None:
        total = None if share is None else 1.0
        bar.update(task, completed=share, total=total, description=stage and printable(stage))

    timer = Timer(_PATIENCE, bar.start)
    timer.start()
    try:
        yield update
    finally:
        timer.cancel()
        timer.join()
        if bar.live.is_started:
            bar.stop()
