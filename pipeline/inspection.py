"""Telling what kind of data a path holds, and describing it as plain values that JSON can carry."""

import math
from typing import TYPE_CHECKING, Any

from pipeline.errors import OptionError
from pipeline.grid import header, npy, stats, stored
from pipeline.grid.sources import Reading, open_grid
from pipeline.storage import files, parquet
from pipeline.storage.files import Paths
from pipeline.storage.places import StorageOptions

if TYPE_CHECKING:
    from pipeline.libsvm.dataset import Dataset

TEXT, PARQUET, GRID, GRID_PARQUET = "LibSVM text", "Parquet", "grid", "grid in Parquet"


def kind_of(paths: Paths, storage_options: StorageOptions) -> str:
    """By the content of the first file."""
    file = next(filter(None, (files.first_file(*root) for root in files.find_roots(paths, storage_options))), None)
    head = file.read(0, 64) if file else b""
    if head.startswith(npy.MAGIC) or (head.startswith(header.MAGIC) and b"org." in head[4:10]):
        return GRID
    if (
        file
        and head.startswith(parquet.MAGIC)
        and (file.read(file.size - 4, file.size) == parquet.MAGIC or b"\x15" in head)
    ):
        with parquet.open_reader(file) as reader:
            return PARQUET if "features" in reader.schema_arrow.names else GRID_PARQUET
    return TEXT


def of_grid(paths: Paths, kind: str, reading: Reading) -> dict[str, Any]:
    if kind == GRID:
        return {"format": kind, **stats.describe(open_grid(paths, reading))}
    if reading.transpose:
        raise OptionError("only an object file or a .npy file can be transposed")
    found = [file for root in files.find_roots(paths, reading.storage_options) for file in files.list_root(*root).files]
    return {"format": kind, **stats.describe(stored.open_parquet(found))}


def of_dataset(data: "Dataset", kind: str) -> dict[str, Any]:
    summary = data.summary()
    columns = {name: values.tolist() for name, values in summary.reset_index().items()}
    columns["smallest_index"] = [index if isinstance(index, int) else None for index in columns["smallest_index"]]
    columns["label_counts"] = [
        counts and {_label(label): count for label, count in counts.items()} for counts in columns["label_counts"]
    ]
    for name in ("label_min", "label_max"):
        columns[name] = [None if math.isnan(x) else x if math.isfinite(x) else str(x) for x in columns[name]]
    columns["key"] = summary.index.tolist()
    totals = {name: sum(columns[name]) for name in ("rows", "stored_values")}
    keys = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return {"format": kind, "keyed": columns["key"] != [None], **totals, **summary.attrs, "keys": keys}


def _label(label: Any) -> str:
    return repr(label).removesuffix(".0") if isinstance(label, float) else str(label)
