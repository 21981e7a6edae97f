"""What the commands share, and `inspect`, which serves both datasets and grids."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click
from dask.utils import format_bytes

from pipeline import inspection
from pipeline.cli import running, tables
from pipeline.cli.display import showing_progress
from pipeline.errors import describe_left_out, printable
from pipeline.inspection import folders


@contextmanager
def working(scheduler: str | None, workers: int | None, quiet: bool) -> Iterator[None]:
    with showing_progress(quiet), running.scheduler(scheduler, workers):
        yield


def refuse_flags(names: set[str], meant_for: str) -> None:
    if names:
        raise click.UsageError(f"--{min(names).replace('_', '-')} is for {meant_for}")


def report_left_out(skipped: int, dropped: int) -> None:
    """Even with --quiet."""
    if skipped or dropped:
        click.echo(f"vecpipe: {describe_left_out(skipped, dropped)}", err=True)


def close(what: str, size: int, path: str, started: float, quiet: bool) -> None:
    if not quiet:
        click.echo(f"Wrote {what}, {format_bytes(size)} in {time.perf_counter() - started:.1f} s to {printable(path)}")


def inspect(
    sources: list[str], as_json: bool, scheduler: str | None, workers: int | None, quiet: bool, **options: Any
) -> None:
    started = time.perf_counter()
    with working(scheduler, workers, quiet):
        given = {name for name, value in options.items() if value is not None and value is not False}
        is_plain = given <= {"storage_options", "blocksize"}  # any other option is about one dataset
        several = folders.datasets_in(sources, options["storage_options"]) if is_plain else []
        kind = "" if several else inspection.kind_of(sources, options["storage_options"])
        if several:
            report = folders.describe(several)
        elif (kind in (inspection.GRID, inspection.GRID_PARQUET) and not options["features_column"]) or options[
            "vector"
        ]:
            from pipeline.cli import grids

            report = grids.inspect(sources, kind, **options)
        else:
            from pipeline.cli import datasets

            report = datasets.inspect(sources, kind, as_json, **options)
    if as_json:
        tables.show_json(report)
    else:
        (tables.show_datasets if several else tables.show_keys if "keys" in report else tables.show_columns)(report)
        if not quiet:
            click.echo(f"\nRead in {time.perf_counter() - started:.1f} s")
    report_left_out(report.get("skipped_lines", 0), report.get("dropped_values", 0))
