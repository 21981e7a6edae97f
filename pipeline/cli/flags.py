"""Options that commands share. A flag that is not given is None, so the library's default applies."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

Decorator = Callable[[Any], Any]

_SEPARATORS = {"ctrl-a": "\x01", "\\x01": "\x01", "\\001": "\x01", "^a": "\x01", "tab": "\t", "\\t": "\t"}


def _all(*options: Decorator) -> Decorator:
    def apply(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return apply


def years(text: str) -> range:
    match = re.fullmatch(r"(\d{1,9}):(\d{1,9})", text)
    if not match or int(match[1]) > int(match[2]):
        raise click.BadParameter(f"expected FIRST:LAST, such as 1980:2015, not {text!r}")
    return range(int(match[1]), int(match[2]) + 1)


def names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _selection(text: str) -> range | list[str]:
    return years(text) if re.fullmatch(r"\d+:\d+", text) else names(text)


def _separator(text: str) -> str | bool:
    return False if text.lower() in ("none", "false") else _SEPARATORS.get(text.lower(), text)


def _storage_options(context: click.Context, _: click.Parameter, texts: tuple[str, ...]) -> dict[str, Any] | None:
    """The message never repeats the text, which may hold a secret."""
    options: dict[str, Any] = {}
    for text in texts:
        if re.match(r"\w+=", text):
            name, _equals, value = text.partition("=")
            options[name] = value
            if value in ("true", "false") or value.startswith("{"):
                with suppress(ValueError):
                    options[name] = json.loads(value)
            continue
        try:
            options |= json.loads(Path(text[1:]).read_bytes() if text.startswith("@") else text)
        except (OSError, ValueError, TypeError):
            raise click.BadParameter("expected NAME=VALUE, a JSON object, or @FILE with a JSON object") from None
    return options or None


def _repeated(name: str, metavar: str, help: str) -> Decorator:
    return click.option(name, metavar=metavar, multiple=True, callback=lambda _, __, given: given or None, help=help)


key = _all(
    _repeated("--key", "KEY", "Take only this key's rows. May be repeated."),
    _repeated("--drop", "COLUMN", "Leave this column out. May be repeated."),
)
writing = _all(
    click.option("--to", type=click.Choice(["parquet", "libsvm"]), default="parquet", help="[default: parquet]"),
    click.option(
        "--layout",
        type=click.Choice(["folders", "flat"]),
        help="A folder for each key (the default), or files sorted by key; flat text has keyed lines.",
    ),
    click.option("--out-index-base", type=click.Choice([0, 1]), help="First index in text output. [default: as read]"),
)
overwrite = click.option("--overwrite", is_flag=True, help="Replace an earlier output, once the new one is complete.")

reading = _all(
    click.option(
        "--key-sep",
        metavar="TEXT",
        type=_separator,
        help="What ends a key: ctrl-a, tab, any text, or none. [default: from the first line]",
    ),
    click.option(
        "--index-base",
        type=click.Choice([0, 1]),
        help="Index of the first column; LIBSVM and Spark write 1. [default: 0]",
    ),
    click.option("--num-features", metavar="N|PATH", help="One width, or an earlier output to take each key's from."),
    click.option(
        "--extra-features", type=click.Choice(["error", "drop"]), help="For an index past that width. [default: error]"
    ),
    click.option(
        "--labels",
        type=click.Choice(["number", "binary", "multi", "text", "none"]),
        help="How to read labels. [default: number]",
    ),
    click.option("--num-labels", metavar="N", type=int, help="How many multi-labels there are."),
    click.option("--weights", is_flag=True, default=None, help="Rows start with label:weight."),
    click.option(
        "--comment-lines/--no-comment-lines",
        default=None,
        help="Whether a good row that starts with # is a comment. [default: it is an error]",
    ),
    click.option(
        "--repeated", type=click.Choice(["error", "sum", "last"]), help="For an index twice in a row. [default: error]"
    ),
    click.option("--bare-indices", is_flag=True, default=None, help="Read 7 as 7:1."),
    click.option("--hash-features", metavar="N", type=int, help="Hash feature names to this many columns."),
    click.option("--feature-fraction", metavar="SHARE", type=float, help="Keep each value with this probability."),
    click.option("--seed", type=int, help="Seed of that sample [default: 12345], and of a split [default: 0]."),
    click.option(
        "--dtype", type=click.Choice(["float64", "float32"]), help="Of matrices in memory; files are float64."
    ),
    click.option("--on-error", type=click.Choice(["raise", "skip"]), help="For a bad line. [default: raise]"),
    click.option("--rejects", metavar="PATH", help="Save skipped lines here, as JSON Lines."),
    click.option("--row-number", is_flag=True, default=None, help="Add each row's position as the column `row`."),
    *(
        click.option(f"--{role}-column", metavar="NAME", help=f"Of Parquet input. [default: {role}]")
        for role in ("features", "label", "key", "weight")
    ),
)

select = click.option("--select", metavar="FIRST:LAST|A,B,C", type=_selection, help="Take only these columns.")

locating = _all(
    click.option("--index", metavar="SRC", help="An RDD[Long] of ids, joined by row position as the column `index`."),
    click.option("--like", metavar="TIF", help="A raster, or our Parquet, whose cells the index counts."),
)

grid_values = _all(
    click.option("--mask", metavar="TIF", help="Keep the rasters' cells where this is not 0, NaN or nodata."),
    click.option("--band", metavar="N", type=click.IntRange(1), help="The rasters' band, counted from 1."),
    click.option("--vector", metavar="NAME", help="The Parquet column of vectors or lists to read."),
    click.option("--missing", metavar="VALUE", type=float, help="Turn this value into NaN."),
    click.option("--transpose", is_flag=True, help="The grid has a row per year, not per cell."),
    click.option("--scratch", metavar="DIR", help="Where --transpose may unpack rows. [default: the temporary folder]"),
)

common = _all(
    click.option("--blocksize", metavar="BYTES", help="Size of a partition, such as 64MiB."),
    click.option(
        "--storage-options",
        "--storage-option",
        metavar="NAME=VALUE|JSON|@FILE",
        multiple=True,
        callback=_storage_options,
        help="Options for URLs, passed to fsspec.",
    ),
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster."),
    click.option(
        "--workers",
        metavar="N",
        type=click.IntRange(1),
        help="Threads to use [default: all cores]; with --scheduler, workers to wait for.",
    ),
    click.option("--quiet", "-q", is_flag=True, help="No progress and no closing line."),
)
