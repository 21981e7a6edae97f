"""Transposing an object file in bounded memory.

One pass checks it and notes where each row lies. A dense, uncompressed row is later read in place, a slice at a
time; any other is first written out in full to a scratch folder.
"""

import atexit
from dataclasses import replace
from functools import partial

from pipeline.formats.objectfile.kernels import java_types as j
from pipeline.formats.objectfile.rows import Rows
from pipeline.grid import strips
from pipeline.grid.model import SLAB_BYTES, Grid, rows_in
from pipeline.grid.object_file import RecordRange
from pipeline.grid.strips import Strip
from pipeline.scheduling import execution, writing
from pipeline.scheduling.cluster import unseen_error
from pipeline.storage import staging
from pipeline.storage.files import File
from pipeline.storage.places import PathLike, Place, StorageOptions


def transposed(grid: Grid, blocksize: int | None, scratch: PathLike | None, storage_options: StorageOptions) -> Grid:
    folder = writing.create_scratch(scratch, storage_options)
    found: list[Strip] = []
    try:
        by_piece = execution.run_numbered(partial(_strips, folder), grid.pieces, "transposing")
        found = [strip for own in by_piece for strip in own]
    finally:
        if any(strip.file.place.parent.parent == folder for strip in found):
            atexit.register(staging.discard, folder)  # the result is lazy, and may be computed at any time
        else:
            staging.discard(folder)
    if not found:
        return grid
    return replace(grid, pieces=strips.by_columns(found, blocksize), width=sum(strip.rows for strip in found), ids=())


def _strips(folder: Place, number: int, piece: RecordRange) -> list[Strip]:
    found: list[Strip] = []
    total = 0
    for rows in piece.found():
        strips.require_few_rows(total := total + len(rows.table), rows.file)
        found += _in_place(rows) or _written_out(rows, folder, f"{number}-{total}")
    return found


def _in_place(rows: Rows) -> list[Strip]:
    offset, table = rows.records.data_offset, rows.table
    if offset is None or not rows.form.shape & j.HAS_VECTOR or (table[:, j.INDICES_AT] != j.NO_INDICES).any():
        return []
    places = table[:, [j.VALUES_AT, j.ITEM_BYTES]].tolist()
    return [Strip(rows.file, offset + start, 1, rows.form.width, f">f{size}") for start, size in places]


def _written_out(rows: Rows, folder: Place, name: str) -> list[Strip]:
    if not staging.heartbeat(folder).entry():
        raise unseen_error("a worker", str(folder))
    work, width, found = folder / staging.WORK, rows.form.width, []
    step = rows_in(SLAB_BYTES, width)
    for first in range(0, len(rows.table), step):
        values = rows.columns(slice(first, first + step)).T
        place = work / f"{name}-{first}"
        place.write([values.ravel().data], work)
        found.append(Strip(File.at(place), 0, len(values), width, "<f8"))
    return found
