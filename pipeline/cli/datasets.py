"""What the commands do with datasets."""

import re
import time
from typing import Any

import pipeline
from pipeline import inspection
from pipeline.cli import tables
from pipeline.cli.commands import close, refuse_flags, report_left_out, working
from pipeline.inspection.datasets import of_dataset

_SAME_DIALECT = {
    "key_sep",
    "index_base",
    "labels",
    "weights",
    "comment_lines",
    "repeated",
    "bare_indices",
    "hash_features",
    "storage_options",
}


def _open_dataset(
    sources: list[str], kind: str, key: tuple[str, ...] | None, options: dict[str, Any]
) -> "pipeline.Dataset":
    options = {name: value for name, value in options.items() if value is not None}
    if kind == inspection.PARQUET:
        refuse_flags(options.keys() - {"dtype", "blocksize", "storage_options"}, "LibSVM text, and this is Parquet")
        data = pipeline.read_parquet(sources, **options)
    else:
        if "num_features" in options:
            options |= _widths(options["num_features"], options)
        data = pipeline.read_libsvm(sources, **options)
    return data if key is None else data[key if key[1:] else key[0]]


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


def inspect(
    sources: list[str], kind: str, as_json: bool, key: tuple[str, ...] | None, **options: Any
) -> dict[str, Any]:
    given = {name: options.pop(name) for name in ("select", "mask", "band", "vector", "missing", "scratch")}
    refuse_flags({name for name, value in given.items() if value is not None}, "grids")
    refuse_flags({"transpose"} if options.pop("transpose") else set(), "grids")
    return of_dataset(_open_dataset(sources, kind, key, options), kind, None if as_json else tables.MOST_KEYS)


def convert(
    sources: list[str],
    out: str,
    to: str,
    layout: str | None,
    out_index_base: int | None,
    key: tuple[str, ...] | None,
    overwrite: bool,
    scheduler: str | None,
    workers: int | None,
    quiet: bool,
    **options: Any,
) -> None:
    started = time.perf_counter()
    refuse_flags({"out_index_base"} if out_index_base is not None and to != "libsvm" else set(), "--to libsvm")
    with working(scheduler, workers, quiet):
        kind = inspection.kind_of(sources, options["storage_options"])
        if kind == inspection.PARQUET and to == "libsvm" and out_index_base is None:
            out_index_base = options.pop("index_base")  # only the output is text, so it can mean nothing else
        data = _open_dataset(sources, kind, key, options)
        if to == "parquet":
            written = data.to_parquet(out, layout=layout or "folders", overwrite=overwrite)
        else:
            written = data.to_libsvm(out, keyed=layout == "flat", index_base=out_index_base, overwrite=overwrite)
    keys = tables.counted(written.keys, "key") if written.keys else "no keys"
    close(f"{tables.counted(written.rows, 'row')}, {keys}", written.bytes, written.path, started, quiet)
    report_left_out(written.skipped_lines, written.dropped_values)
