"""Where the library reports what it is doing, and the bars that show it."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from pipeline.errors import printable


class Listener:
    """Shows notices on a terminal, and no progress."""

    wants_steps = False

    def notice(self, message: str) -> None:
        if sys.stderr and sys.stderr.isatty():
            print(f"vecpipe: {message}", file=sys.stderr)

    def begin(self, stage: str, steps: int) -> None:
        """A stage of so many tasks, or keys, starts."""

    def step(self, count: int) -> None:
        """So many of them have finished."""


class Bars(Listener):
    """A bar for each stage. `transient` ones show only the current stage, and are cleared at the end."""

    wants_steps = True

    def __init__(self, transient: bool) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, MofNCompleteColumn, Progress, SpinnerColumn, TimeElapsedColumn

        columns = SpinnerColumn(), "{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
        self.bars = Progress(*columns, console=Console(stderr=True), transient=transient, redirect_stdout=False)
        self._transient, self._task = transient, self.bars.add_task("starting", total=None, visible=transient)

    def notice(self, message: str) -> None:
        self.bars.console.print(f"vecpipe: {printable(message)}", markup=False, highlight=False, soft_wrap=True)

    def begin(self, stage: str, steps: int) -> None:
        if self._transient:
            self.bars.remove_task(self._task)
        self._task = self.bars.add_task(stage, total=steps)

    def step(self, count: int) -> None:
        self.bars.advance(self._task, count)


listener = Listener()


@contextmanager
def listening(new: Listener) -> Iterator[None]:
    global listener
    before, listener = listener, new
    try:
        with new.bars if isinstance(new, Bars) else nullcontext():
            yield
    finally:
        listener = before


@contextmanager
def show_progress() -> Iterator[None]:
    """Show a bar for each stage of the work in this block, on stderr or in a notebook. `map_keys` counts keys.

    >>> with show_progress():
    ...     sizes = pipeline.read_libsvm("examples/data/train.libsvm").map_keys(lambda key, examples: len(examples))
    """
    with nullcontext() if listener.wants_steps else listening(Bars(transient=False)):
        yield
