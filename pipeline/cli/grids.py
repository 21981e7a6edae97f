"""What the commands do with grids."""

import time
from contextlib import ExitStack
from typing import Any

import click

from pipeline.cli.commands import close, refuse_flags, working
from pipeline.cli.tables import counted
from pipeline.grid.api import convert_grid
from pipeline.grid.sources.opening import Reading


def inspect(sources: list[str], kind: str, **options: Any) -> dict[str, Any]:
    from pipeline.inspection.grids import describe

    own = {name: options.pop(name) for name in ("transpose", "blocksize", "scratch", "storage_options")}
    refuse_flags({name for name, value in options.items() if value is not None}, "LibSVM data")
    with ExitStack() as cleanup:
        return {"format": kind, **describe(sources, Reading(cleanup, **own))}


def grid(source: str, out: str, years: range | None, columns: str | None, quiet: bool, **options: Any) -> None:
    started = time.perf_counter()
    if years is not None and columns is not None:
        raise click.UsageError("give --years or --columns, not both")
    names = years if columns is None else [name.strip() for name in columns.split(",")]
    index, row_number, overwrite = (options.pop(name) for name in ("index", "row_number", "overwrite"))
    with working(options.pop("scheduler"), options.pop("workers"), quiet), ExitStack() as cleanup:
        written = convert_grid(source, out, overwrite, Reading(cleanup, **options), names, index, row_number)
    shape = f"{counted(written.rows, 'row')} x {counted(written.columns, 'column')}"
    close(shape, written.bytes, written.path, started, quiet)
