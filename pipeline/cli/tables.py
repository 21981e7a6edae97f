"""What `inspect` prints. Users' text is escaped, and never read as markup."""

import json
import sys
from collections.abc import Iterable
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from pipeline.errors import printable
from pipeline.inspection import TEXT

MOST_KEYS = 20

_MOST_COLUMNS, _MOST_CLASSES = 100, 4
_BAR_CELLS = 10


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _console() -> Console:
    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=False)
    if not console.is_terminal:
        console.width = 400
    return console


def _print(console: Console, headings: list[str], rows: Iterable[list[str]]) -> None:
    table = Table(box=None, pad_edge=False, header_style="bold")
    for position, heading in enumerate(headings):
        is_text = position in (0, len(headings) - 1)
        table.add_column(heading, justify="left" if is_text else "right", no_wrap=not is_text, overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console.print(table)


def _number(value: Any) -> str:
    return "-" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)


def show_json(report: dict[str, Any]) -> None:
    """The report's last field is its keys or columns, which get a line each."""
    *fields, (name, entries) = report.items()
    sys.stdout.write(json.dumps(dict(fields) | {name: []}).removesuffix("]}"))
    for number, entry in enumerate(entries):
        sys.stdout.write(f"{',' * (number > 0)}\n  {json.dumps(entry)}")
    sys.stdout.write("\n]}\n")


def show_keys(report: dict[str, Any]) -> None:
    console = _console()
    keys = list(report["keys"])
    kind = counted(report["key_count"], "key") if report["keyed"] else "no keys"
    totals = counted(report["rows"], "row"), kind, counted(report["stored_values"], "stored value")
    console.print(f"{report['format']}: {', '.join(totals)}, index base {report['index_base']}\n", soft_wrap=True)
    rows = [
        [
            "(all rows)" if entry["key"] is None else entry["key"],
            *(f"{entry[name]:,}" for name in ("rows", "stored_values", "width")),
            _number(entry["smallest_index"]),
            _labels(entry, console.options.ascii_only),
        ]
        for entry in keys
    ]
    _print(console, ["key", "rows", "values", "width", "min index", "labels"], rows)
    if (rest := report["key_count"] - len(keys)) > 0:
        rows_left = counted(report["rows"] - sum(entry["rows"] for entry in keys), "row")
        console.print(f"... and {counted(rest, 'more key')}, with {rows_left} (--json lists all)")
    if carried := report["carried_columns"]:
        listed = ", ".join(f"{name} ({kind})" for name, kind in carried.items())
        console.print(f"\nCarried columns: {printable(listed)}", soft_wrap=True)
    for problem in report["problems"]:
        console.print(f"\n{printable(problem['found'])}.\n  {problem['remedy']}.", soft_wrap=True)
    if report["format"] == TEXT and report["index_base"] == 0 and report["smallest_index"]:
        console.print("\nNo index is 0. If the first column is index 1, read with --index-base 1.", soft_wrap=True)


def _labels(entry: dict[str, Any], ascii_only: bool) -> str:
    counts = entry["label_counts"]
    span = "" if entry["label_min"] is None else f"{_number(entry['label_min'])} to {_number(entry['label_max'])}"
    if not counts:
        return span or "-"
    if len(counts) > _MOST_CLASSES:
        return f"{len(counts)} labels{span and ', '}{span}"
    total, shades = sum(counts.values()), "#.+-" if ascii_only else "█░▓▒"
    bar, seen = "", 0
    for shade, count in zip(shades, counts.values(), strict=False):
        seen += count
        bar += shade * (round(_BAR_CELLS * seen / total) - len(bar))
    return f"{bar} " + "  ".join(f"{label}: {_share(label, count, total)}" for label, count in counts.items())


def _share(label: str, count: int, total: int) -> str:
    """Rounding must not hide a rare class, and NaN is no class at all."""
    return (
        counted(count, "row")
        if label == "nan" or count < total / 100
        else f"{min(count / total, 0.99 + (count == total)):.0%}"
    )


def show_columns(report: dict[str, Any]) -> None:
    console = _console()
    rows, width = report["shape"]
    ids = "".join(f", with {printable(name)}" for name in report["id_columns"])
    files = counted(report["files"], "file")
    console.print(f"Grid: {rows:,} rows x {width:,} columns{ids}, {files}, codec {report['codec']}", soft_wrap=True)
    console.print(f"Element: {report['element']}\n", soft_wrap=True)
    columns = report["columns"]
    if rows and width and not columns:
        console.print("Too many columns to show. If a row is a year, use --transpose.")
    if not columns:
        return
    counts = ["nan", "zeros", *["infinite"] * any(column["infinite"] for column in columns)]
    cells = (
        [
            column["name"],
            *(f"{column[name]:,}" for name in counts),
            *(_number(column[name]) for name in ("min", "max", "mean")),
            _histogram(column["histogram"], console.options.ascii_only),
        ]
        for column in columns[:_MOST_COLUMNS]
    )
    _print(console, ["column", *["NaN", "zeros", "inf"][: len(counts)], "min", "max", "mean", "histogram"], cells)
    if len(columns) > _MOST_COLUMNS:
        console.print(f"... and {counted(len(columns) - _MOST_COLUMNS, 'more column')} (--json lists all)")
    if report["zeros_stand_apart"]:
        advice = "If they stand for missing values, read with --missing 0."
        console.print(f"\nExact zeros stand far from the other values. {advice}", soft_wrap=True)


def show_datasets(report: dict[str, Any]) -> None:
    console = _console()
    read = [entry for entry in report["datasets"] if "error" not in entry]
    console.print(f"Folder: {counted(len(read), 'dataset')}\n")
    rows = (
        [
            entry["name"],
            *(f"{size:,}" for size in entry["shape"]),
            ", with ".join([entry["element"], *entry["id_columns"]]),
        ]
        for entry in read
    )
    _print(console, ["name", "rows", "columns", "element"], rows)
    for entry in (entry for entry in report["datasets"] if "error" in entry):
        console.print(printable(f"Not read: {entry['name']}: {entry['error']}"), soft_wrap=True)


def _histogram(bins: list[int], ascii_only: bool) -> str:
    levels = " .:-=+*%#" if ascii_only else " ▁▂▃▄▅▆▇█"
    return "".join(levels[-(-8 * count // max(*bins, 1))] for count in bins)
