"""Progress on stderr, when it is a terminal."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import click

from pipeline import progress
from pipeline.errors import DataLeftOutWarning, printable


class _Silent(progress.Listener):
    def notice(self, message: str) -> None:
        pass


class _Logged(progress.Listener):
    def notice(self, message: str) -> None:
        if message.startswith("dashboard"):
            click.echo(f"vecpipe: {printable(message)}", err=True)


class _Bar(progress.Listener):
    wants_steps = True

    def __init__(self) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, SpinnerColumn, TaskProgressColumn, TimeElapsedColumn

        columns = SpinnerColumn(), "{task.description}", BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
        self.bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
        self._task = self.bar.add_task("starting", total=None)

    def notice(self, message: str) -> None:
        self.bar.console.print(f"vecpipe: {printable(message)}", markup=False, highlight=False, soft_wrap=True)

    def begin(self, stage: str, steps: int) -> None:
        self.bar.remove_task(self._task)
        self._task = self.bar.add_task(stage, total=steps if steps > 2 else None)  # one long task can only pulse

    def step(self) -> None:
        self.bar.advance(self._task)


@contextmanager
def showing_progress(quiet: bool) -> Iterator[None]:
    warnings.filterwarnings("ignore", "skipped|dropped", DataLeftOutWarning)  # the commands print the counts themselves
    warnings.showwarning = lambda message, *_, **__: click.echo(f"vecpipe: {printable(str(message))}", err=True)
    if quiet or not sys.stderr.isatty():
        progress.listener = _Silent() if quiet else _Logged()
        yield
        return
    progress.listener = listener = _Bar()
    with listener.bar:
        yield
