"""What each command does with its arguments."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click
from dask.utils import format_bytes

import pipeline
from pipeline import inspection
from pipeline.cli import running, tables
from pipeline.cli.display import showing_progress
from pipeline.errors import describe_left_out, printable
from pipeline.grid.sources import Reading
from pipeline.storage.places import locate

_SAME_DIALECT = {
    "key_sep",
    "index_base",
    "labels",
    "weights",
    "comment_lines",
    "repeated",
    "bare_indices",
    "storage_options",
}


@contextmanager
def _working(scheduler: str | None, workers: int | None, quiet: bool) -> Iterator[None]:
    with showing_progress(quiet), running.scheduler(scheduler, workers):
        yield


def _open_dataset(sources: list[str], kind: str, key: str | None, options: dict[str, Any]) -> "pipeline.Dataset":
    options = {name: value for name, value in options.items() if value is not None}
    if kind == inspection.PARQUET:
        _refuse_flags(options.keys() - {"dtype", "blocksize", "storage_options"}, "LibSVM text, and this is Parquet")
        data = pipeline.read_parquet(sources, **options)
    else:
        if "num_features" in options:
            options |= _widths(options["num_features"], options)
        data = pipeline.read_libsvm(sources, **options)
    return data if key is None else data[key]


def _widths(text: str, options: dict[str, Any]) -> dict[str, Any]:
    """The options that --num-features stands for. An earlier output's widths mean nothing without its index base."""
    if re.fullmatch(r"[+-]?\d+", text):
        return {"num_features": int(text)}
    if inspection.kind_of(text, options.get("storage_options")) == inspection.PARQUET:
        earlier = pipeline.read_parquet(text, storage_options=options.get("storage_options"))
    else:
        earlier = pipeline.read_libsvm(text, **{name: options[name] for name in _SAME_DIALECT & options.keys()})
    widths = earlier.num_features()
    return {"num_features": widths.get(None, widths), "index_base": options.get("index_base", earlier.index_base)}


def _refuse_flags(names: set[str], meant_for: str) -> None:
    if names:
        raise click.UsageError(f"--{min(names).replace('_', '-')} is for {meant_for}")


def _report_left_out(skipped: int, dropped: int) -> None:
    """Even with --quiet."""
    if skipped or dropped:
        click.echo(f"vecpipe: {describe_left_out(skipped, dropped)}", err=True)


def _close(what: str, size: int, path: str, started: float, quiet: bool) -> None:
    if not quiet:
        click.echo(f"Wrote {what}, {format_bytes(size)} in {time.perf_counter() - started:.1f} s to {printable(path)}")


def inspect(
    sources: list[str],
    as_json: bool,
    key: str | None,
    transpose: bool,
    scratch: str | None,
    scheduler: str | None,
    workers: int | None,
    quiet: bool,
    **options: Any,
) -> None:
    started = time.perf_counter()
    with _working(scheduler, workers, quiet):
        kind = inspection.kind_of(sources, options["storage_options"])
        if kind in (inspection.GRID, inspection.GRID_PARQUET):
            reading = Reading(transpose, options.pop("blocksize"), scratch, options.pop("storage_options"))
            _refuse_flags({name for name, value in {"key": key, **options}.items() if value is not None}, "LibSVM data")
            report = inspection.of_grid(sources, kind, reading)
        else:
            _refuse_flags({"transpose"} if transpose else set(), "grids")
            report = inspection.of_dataset(
                _open_dataset(sources, kind, key, options), kind, None if as_json else tables.MOST_KEYS
            )
    if as_json:
        tables.show_json(report)
    else:
        (tables.show_keys if "keys" in report else tables.show_columns)(report)
        if not quiet:
            click.echo(f"\nRead in {time.perf_counter() - started:.1f} s")
    _report_left_out(report.get("skipped_lines", 0), report.get("dropped_values", 0))


def convert(
    sources: list[str],
    out: str,
    to: str,
    layout: str | None,
    out_index_base: int | None,
    key: str | None,
    overwrite: bool,
    scheduler: str | None,
    workers: int | None,
    quiet: bool,
    **options: Any,
) -> None:
    started = time.perf_counter()
    _refuse_flags({"out_index_base"} if out_index_base is not None and to != "libsvm" else set(), "--to libsvm")
    with _working(scheduler, workers, quiet):
        kind = inspection.kind_of(sources, options["storage_options"])
        if kind == inspection.PARQUET and to == "libsvm" and out_index_base is None:
            out_index_base = options.pop("index_base")  # only the output is text, so it can mean nothing else
        data = _open_dataset(sources, kind, key, options)
        if to == "parquet":
            written = data.to_parquet(out, layout=layout or "folders", overwrite=overwrite)
        else:
            written = data.to_libsvm(out, keyed=layout == "flat", index_base=out_index_base, overwrite=overwrite)
    keys = tables.counted(written.keys, "key") if written.keys else "no keys"
    _close(f"{tables.counted(written.rows, 'row')}, {keys}", written.bytes, written.path, started, quiet)
    _report_left_out(written.skipped_lines, written.dropped_values)


def grid(
    source: str,
    out: str,
    years: range | None,
    columns: str | None,
    index: str | None,
    row_number: bool,
    overwrite: bool,
    scheduler: str | None,
    workers: int | None,
    quiet: bool,
    **options: Any,
) -> None:
    from pipeline.grid.write import convert_grid

    started = time.perf_counter()
    if years is not None and columns is not None:
        raise click.UsageError("give --years or --columns, not both")
    names = years if columns is None else [name.strip() for name in columns.split(",")]
    with _working(scheduler, workers, quiet):
        target = locate(out, options["storage_options"])
        written = convert_grid(source, Reading(**options), names, index, row_number, target, overwrite)
    shape = f"{tables.counted(written.rows, 'row')} x {tables.counted(written.columns, 'column')}"
    _close(shape, written.bytes, written.path, started, quiet)
