"""Transposing an object file in bounded memory.

One pass checks it and notes where each row lies. A dense, uncompressed row is later read in place, a slice at a
time; any other is first written out in full to a scratch folder.
"""

from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from pipeline.errors import FormatError
from pipeline.formats.objectfile.elements import Elements
from pipeline.formats.raw import RawMatrix
from pipeline.grid.model import BLOCK_BYTES, Grid, rows_per_block
from pipeline.grid.sources import raw
from pipeline.grid.sources.object_file import RecordRange
from pipeline.scheduling import running
from pipeline.scheduling.cluster import unseen_error
from pipeline.storage.files import File
from pipeline.storage.places import Place
from pipeline.storage.publishing import staging


def transposed(grid: Grid, blocksize: int | None, scratch: Place) -> Grid:
    """Rows with an integer key become columns in the order of their keys, which name them."""
    check = partial(_check, grid.reader)
    found = running.run_numbered(partial(_locate, scratch), grid.partitions, "transposing", check)
    matrices, keys = [matrix for own, _ in found for matrix in own], [key for _, own in found for key in own]
    if not any(matrix.file.place.parent.parent == scratch for matrix in matrices):
        staging.discard(scratch)
    partitions, width = raw.by_columns(matrices, blocksize), sum(matrix.rows for matrix in matrices)
    grid = replace(grid, partitions=partitions, positions=range(width), ids={}, is_index=False)
    if not keys:
        return grid
    for key, count in Counter(keys).most_common(1):
        if count > 1:
            raise FormatError(str(grid), None, f"{count} rows have the key {key}, so it cannot name a column")
    return replace(grid, positions=np.argsort(keys).tolist(), names=[str(key) for key in sorted(keys)])


def _check(grid: Grid, partition: RecordRange) -> None:
    deque(grid.blocks(partition), maxlen=0)


def _locate(scratch: Place, number: int, partition: RecordRange) -> tuple[list[RawMatrix], list[int]]:
    """Where the rows lie, and their keys if they have any."""
    matrices: list[RawMatrix] = []
    keys: list[int] = []
    total = 0
    for found in partition.elements():
        raw.require_few_rows(total := total + len(found), found.file)
        matrices += found.in_place() or _written_out(found, scratch, f"{number}-{total}")
        keys += found.id("index").tolist() if "index" in found.type.ids else []
    return matrices, keys


def _written_out(found: Elements, scratch: Place, name: str) -> Iterator[RawMatrix]:
    if not staging.heartbeat(scratch).entry():
        raise unseen_error("a worker", str(scratch))
    work, width = scratch / staging.WORK, found.type.width
    step = rows_per_block(width, BLOCK_BYTES)
    for first in range(0, len(found), step):
        some = found[first : first + step]
        some.decode(values := np.empty((width, len(some))), 0)
        (place := work / f"{name}-{first}").write([values.T.ravel().data], work)
        yield RawMatrix(File.at(place), 0, len(some), width, "<f8")
