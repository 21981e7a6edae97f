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


@contextmanager
def showing_progress(quiet: bool) -> Iterator[None]:
    warnings.filterwarnings("ignore", "skipped|dropped", DataLeftOutWarning)  # the commands print the counts themselves
    warnings.showwarning = lambda message, *_, **__: click.echo(f"vecpipe: {printable(str(message))}", err=True)
    with progress.listening(_Silent() if quiet else progress.Bars(True) if sys.stderr.isatty() else _Logged()):
        yield
