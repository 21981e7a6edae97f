"""What the commands do with datasets."""

import re
import time
from functools import partial
from typing import Any

import click

import pipeline
from pipeline import inspection
from pipeline.cli import tables
from pipeline.cli.commands import close, refuse_flags, report_left_out, working
from pipeline.dataset.sinks.parquet import write_parquet
from pipeline.dataset.sinks.text import write_text
from pipeline.dataset.sinks.write import WriteBuckets, write, write_sides
from pipeline.dataset.steps.sampling import sides_of_split
from pipeline.inspection.datasets import of_dataset
from pipeline.storage.places import locate

_FOR_BOTH = {"row_number", "dtype", "blocksize", "storage_options"}
_COLUMN_FLAGS = {f"{role}_column": role for role in ("features", "label", "key", "weight")}
_DIALECT = {"key_sep", "index_base", "labels", "weights", "comment_lines", "repeated", "bare_indices", "hash_features"}


def _is_parquet(kind: str) -> bool:
    return kind in (inspection.PARQUET, inspection.GRID_PARQUET)


def _open(sources: list[str], kind: str, options: dict[str, Any]) -> "pipeline.Dataset":
    options = {name: value for name, value in options.items() if value is not None}
    keys, dropped = options.pop("key", None), options.pop("drop", None)
    if _is_parquet(kind):
        refuse_flags(options.keys() - _FOR_BOTH - _COLUMN_FLAGS.keys(), "LibSVM text, and this is Parquet")
        data = pipeline.read_parquet(sources, **{_COLUMN_FLAGS.get(name, name): own for name, own in options.items()})
    else:
        refuse_flags(options.keys() & _COLUMN_FLAGS, "Parquet, and this is not")
        data = pipeline.read_libsvm(sources, **options | _widths(options))
    data = data[keys if keys[1:] else keys[0]] if keys else data
    return data.drop(*dropped) if dropped else data


def _widths(options: dict[str, Any]) -> dict[str, Any]:
    """The options that --num-features stands for. An earlier output's widths mean nothing without its index base."""
    if (text := options.get("num_features")) is None or re.fullmatch(r"[+-]?\d+", text):
        return {} if text is None else {"num_features": int(text)}
    storage_options = options.get("storage_options")
    kind = inspection.kind_of(text, storage_options)
    dialect = {} if _is_parquet(kind) else {name: options[name] for name in _DIALECT & options.keys()}
    earlier = _open([text], kind, dialect | {"storage_options": storage_options})
    widths = earlier.num_features()
    return {"num_features": widths.get(None, widths), "index_base": options.get("index_base", earlier.index_base)}


def inspect(sources: list[str], kind: str, as_json: bool, **options: Any) -> dict[str, Any]:
    refuse_flags({"transpose"} if options.pop("transpose") else set(), "grids")
    given = {name: options.pop(name) for name in ("select", "mask", "band", "vector", "missing", "scratch")}
    refuse_flags({name for name, value in given.items() if value is not None}, "grids")
    shown = inspection.PARQUET if _is_parquet(kind) else kind
    return of_dataset(_open(sources, kind, options)._plan, shown, None if as_json else tables.MOST_KEYS)


def convert(sources: list[str], outs: list[str], fraction: float | None, quiet: bool, **options: Any) -> None:
    """With a `fraction`, the rows are split between two outputs."""
    started = time.perf_counter()
    to, layout, base, overwrite = (options.pop(name) for name in ("to", "layout", "out_index_base", "overwrite"))
    refuse_flags({"out_index_base"} if base is not None and to != "libsvm" else set(), "--to libsvm")
    with working(options.pop("scheduler"), options.pop("workers"), quiet):
        targets = [locate(out, options["storage_options"]) for out in outs]
        kind, seed = inspection.kind_of(sources, options["storage_options"]), options["seed"]
        if _is_parquet(kind) and to == "libsvm" and base is None:
            base = options.pop("index_base")  # only the output is text, so it can mean nothing else
        data = _open(sources, kind, options | ({"seed": None} if _is_parquet(kind) and outs[1:] else {}))
        writer: WriteBuckets = partial(write_parquet, layout or "folders")
        if to == "libsvm":
            writer = partial(write_text, data._text_layout(keyed=layout == "flat"), base)
        if fraction is None:
            results = [data._plan.run(partial(write, targets[0], overwrite, writer))]
        else:
            inner, outer = sorted((target.resolve() for target in targets), key=lambda place: -len(place.path))
            if inner.names_below(outer) is not None:
                raise click.UsageError("TRAIN and TEST must be two folders, and neither may be inside the other")
            sides = dict(zip(targets, sides_of_split(fraction, seed or 0, data._plan.metadata.draws), strict=True))
            results = write_sides(sides, overwrite, writer, data._plan)
    for written in results:
        keys = tables.counted(written.keys, "key") if written.keys else "no keys"
        close(f"{tables.counted(written.rows, 'row')}, {keys}", written.bytes, written.path, started, quiet)
    report_left_out(results[0].skipped_lines, results[0].dropped_values)
