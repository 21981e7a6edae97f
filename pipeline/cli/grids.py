"""What the commands do with grids."""

import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import fields
from typing import Any

import click

from pipeline.cli.commands import close, refuse_flags, working
from pipeline.cli.tables import counted
from pipeline.errors import printable
from pipeline.grid.sources.opening import Reading


@contextmanager
def _reading(options: dict[str, Any]) -> Iterator[Reading]:
    """Takes its options out of the dict. A warning, such as of a gap in the years, is shown even with --quiet."""
    own = {field.name: options.pop(field.name) for field in fields(Reading) if field.name in options}
    with ExitStack() as cleanup, warnings.catch_warnings():
        warnings.showwarning = lambda message, *_: click.echo(f"vecpipe: {printable(str(message))}", err=True)
        yield Reading(cleanup, **own)


def inspect(sources: list[str], kind: str, **options: Any) -> dict[str, Any]:
    from pipeline.inspection.grids import describe

    with _reading(options) as reading:
        refuse_flags({name for name, value in options.items() if value is not None}, "LibSVM data")
        return {"format": kind, **describe(sources, reading)}


def grid(sources: list[str], out: str, overwrite: bool, nulls: bool, years: range | None, **options: Any) -> None:
    from pipeline.grid.api import convert_grid

    started = time.perf_counter()
    if years is not None and options["columns"] is not None:
        raise click.UsageError("give --years or --columns, not both")
    options["columns"] = years or options["columns"]
    with _reading(options) as reading, working(**options):
        written = convert_grid(sources, out, overwrite, nulls, reading)
    shape = f"{counted(written.rows, 'row')} x {counted(written.columns, 'column')}"
    close(shape, written.bytes, written.path, started, options["quiet"])


def draw_map(source: str, out: str, overwrite: bool, column: str | None, **options: Any) -> None:
    from pipeline.grid.maps import convert_map

    started = time.perf_counter()
    options["select"] = None if column is None else [column]
    with _reading(options) as reading, working(**options):
        written = convert_map(source, out, overwrite, reading)
    shape = f"{counted(written.rows, 'cell')} x {counted(written.columns, 'band')}"
    close(shape, written.bytes, written.path, started, options["quiet"])
