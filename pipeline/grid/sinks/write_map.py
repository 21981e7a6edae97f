"""Putting a value for each row back on the map, as a GeoTIFF or a picture."""

import errno
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pipeline.arrays import Array
from pipeline.errors import FormatError
from pipeline.formats import geotiff, picture
from pipeline.formats.geotiff import write
from pipeline.formats.geotiff.georeference import Georeference
from pipeline.formats.geotiff.read import Raster
from pipeline.grid.sinks.write_parquet import GridWritten
from pipeline.grid.sources.chunks import stored_dtype
from pipeline.storage.files import File
from pipeline.storage.listing import Root
from pipeline.storage.places import Place


@dataclass(frozen=True)
class Cells:
    """Row r of `values`, which has a column for each name, lies in the cell `index[r]`."""

    values: np.ma.MaskedArray
    names: Sequence[str]
    index: Array
    georeference: Georeference


def as_columns(values: Any) -> tuple[np.ma.MaskedArray, list[str]]:
    """An array, a series or a dataframe as a 2-D array that is masked where it is null, and any names that it has."""
    names = []
    if hasattr(values, "iloc"):
        frame = values.to_frame(values.name or "") if values.ndim == 1 else values
        if not all(dtype.kind in "fiub" for dtype in frame.dtypes):
            raise ValueError(f"a map holds real numbers, not {', '.join(sorted(set(map(str, frame.dtypes))))}")
        dtype = np.result_type(*(np.uint8 if own.kind == "b" else stored_dtype(own) for own in frame.dtypes))
        names, values = [*map(str, frame.columns)], np.ma.array(frame.to_numpy(dtype, na_value=0), mask=frame.isna())
    values = np.ma.asarray(values)
    if values.ndim not in (1, 2) or values.dtype.kind not in "fiub" or values.itemsize > 8 or 0 in values.shape[1:]:
        raise ValueError(f"a map holds a 1-D or 2-D array of real numbers, not {values.dtype} of shape {values.shape}")
    return values[:, None] if values.ndim == 1 else values, names


def check_target(target: Place, overwrite: bool, roots: Sequence[Root]) -> None:
    """Only a map of ours is replaced, and never one that is being read."""
    for root in roots:
        if root.place.resolve() == target or root.would_read(target):
            cause = f"the target is the input, {root}, or would be read as part of it next time"
            raise FileExistsError(errno.EEXIST, cause, str(target))
    if not (entry := target.entry()):
        return
    if not overwrite:
        raise FileExistsError(errno.EEXIST, "the target exists; use overwrite (--overwrite) to replace it", str(target))
    if entry.is_folder or (entry.size and not _is_ours(File.listed(target, entry))):
        cause = "will not overwrite: this is not a map that vecpipe wrote; delete it yourself, or write elsewhere"
        raise FileExistsError(errno.EEXIST, cause, str(target))


def _is_ours(file: File) -> bool:
    if not geotiff.MAGIC.match(head := file.read(0, 4096)):
        return picture.MARK in head
    with Raster(file).open() as dataset:
        return dataset.tags().get("TIFFTAG_SOFTWARE") == write.SOFTWARE


def write_map(cells: Cells, target: Place, overwrite: bool, title: str | None = None) -> GridWritten:
    """A GeoTIFF or, given a title, a picture."""
    values, names, index, georeference = cells.values, cells.names, cells.index, cells.georeference
    if len(index) != len(values):
        raise ValueError(f"there are {len(values):,} rows of values for {len(index):,} cells")
    georeference.check_index(index, str(target))
    index = index.astype(np.int64, copy=False)
    if (np.diff(index) <= 0).any():
        order = np.argsort(index)
        values, index = values[order], index[order]
        for cell in index[1:][np.diff(index) == 0][:1]:
            raise FormatError(str(target), None, f"several rows have the index {cell}, and a cell holds one value")
    if title is None:
        content = write.encode(values, index, georeference, names)
    else:
        content = picture.draw(values[:, 0], index, georeference, title, names[0])
    _publish(content, target, overwrite)
    return GridWritten(str(target), len(values), values.shape[1], len(content))


def _publish(content: bytes, target: Place, overwrite: bool) -> None:
    target.parent.make_folder(parents=True)
    draft = target.parent / f".vecpipe-{uuid.uuid4().hex}" if target.is_local else target
    check_target(target, overwrite, ())  # again, since the work took time
    try:
        draft.write([content], target.parent)
        if draft != target:
            draft.sync()
            draft.rename(target)
    finally:
        if draft != target:
            draft.remove()
    if not (entry := target.entry()) or entry.size != len(content):
        raise OSError(errno.EIO, "the file here is not the one that was written", str(target))
