"""A Spark object file as a grid."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from pipeline.errors import FormatError
from pipeline.formats.objectfile import rows as java
from pipeline.formats.objectfile.kernels import java_types as j
from pipeline.formats.objectfile.records import PartFile
from pipeline.formats.objectfile.rows import RowForm, Rows
from pipeline.grid.model import SLAB_BYTES, Grid, Piece, Slab, rows_in
from pipeline.scheduling import execution
from pipeline.storage import ranges

_USUAL_RATIO = 4
_INDEX_BYTES = 2 << 20  # small pieces, since each piece of a grid reads those that it overlaps
_NAMES = {
    "[D": "Array[Double]",
    "[F": "Array[Float]",
    "[J": "Long",
    "[I": "Int",
    "scala.Tuple2$mcJD$sp": "(Long, Double)",
}


@dataclass
class _Decoding(Piece):
    part: PartFile
    form: RowForm
    as_index: bool  # the rows are integers, to be given as the `index` of rows with no values

    def _slabs(self, found: Rows, start: int, stop: int) -> Iterator[Slab]:
        step = rows_in(SLAB_BYTES, self.form.width)
        for rows in (slice(first, min(first + step, stop)) for first in range(start, stop, step)):
            execution.stop_if_abandoned()
            if self.as_index:
                yield Slab(np.empty((0, rows.stop - rows.start)), {"index": found.table[rows, j.INTEGER].copy()})
            else:
                yield Slab(found.columns(rows), found.ids(rows))


@dataclass
class RecordRange(_Decoding):
    """The records between the sync markers that follow `start` and `stop`."""

    start: int
    stop: int

    def found(self) -> Iterator[Rows]:
        with self.part.open() as reader:
            yield from java.find(self.part.file, reader.in_range(self.start, self.stop), self.form)

    def slabs(self) -> Iterator[Slab]:
        for found in self.found():
            yield from self._slabs(found, 0, len(found.table))

    def counted(self) -> list[Piece]:
        pieces: list[_Counted] = []
        room = 0
        for found in self.found():
            records, done = found.records, 0
            while done < len(found.table):
                if not room:  # a piece is never smaller than its records, which must be read whole
                    room = rows_in(
                        max(_INDEX_BYTES if self.as_index else 2 * SLAB_BYTES, len(records.data)), self.form.width
                    )
                    pieces.append(
                        _Counted(self.part, self.form, self.as_index, records.start, 0, found.first + done, 0)
                    )
                taken = min(room, len(found.table) - done)
                pieces[-1] = replace(pieces[-1], stop=records.stop, rows=pieces[-1].rows + taken)
                room, done = room - taken, done + taken
        return list(pieces)


@dataclass
class _Counted(_Decoding):
    """Of the rows in the records at `start:stop`, `rows` after the first `skipped`."""

    start: int
    stop: int
    skipped: int
    rows: int = 0

    def slabs(self) -> Iterator[Slab]:
        seen = -self.skipped
        with self.part.open() as reader:
            for found in java.find(self.part.file, reader.between(self.start, self.stop), self.form):
                yield from self._slabs(found, max(-seen, 0), min(self.rows - seen, len(found.table)))
                seen += len(found.table)


def open_object_file(parts: list[PartFile], blocksize: int | None, as_index: bool) -> Grid:
    inputs = [part.file.place for part in parts]
    execution.require_visible(*inputs[:1], *inputs[-1:])
    ((form, element, codec),) = execution.run(_first_row, [parts], "opening")
    if as_index and form.shape not in (0, j.HAS_INTEGER):
        raise FormatError(str(inputs[0]), None, f"an index must be an RDD[Long] or RDD[Int], and this holds {element}")
    ratio = 1 if codec == "none" else _USUAL_RATIO
    size = blocksize or ranges.default_blocksize(ratio * sum(part.file.size for part in parts)) // ratio
    places = [(part, span) for part in parts for span in ranges.split(part.file, 0, size)] if form.shape else []
    pieces: list[Piece] = [RecordRange(part, form, as_index, span.start, span.stop) for part, span in places]
    return Grid(pieces, form.width if form.shape else None, inputs, element, codec, form.ids)


def _first_row(parts: list[PartFile]) -> tuple[RowForm, str, str]:
    codec = "none"
    for part in parts:
        with part.open() as reader:
            codec = reader.header.describe_codec()
            for found in java.find(part.file, reader.in_range(0, part.file.size), RowForm()):
                return found.form, _describe_element(found), codec
    return RowForm(), "nothing (an empty RDD)", codec


def _describe_element(found: Rows) -> str:
    batch, *names = found.class_names()
    if not names:
        return _NAMES[batch].removeprefix("Array[").removesuffix("]")
    hidden = {"java.lang.Number", "[I", *(["[D"] if any("Vector" in name for name in names) else [])}
    if "scala.Tuple2$mcJD$sp" in names:
        hidden.add("scala.Tuple2")
    short = (
        _NAMES.get(name) or re.sub(r"^(org\.apache\.spark|java\.lang|scala)\.", "", name)
        for name in names
        if name not in hidden
    )
    first, *rest = short
    wraps = rest and "Vector" not in first
    return f"{first} of {', '.join(rest)}" if wraps else ", ".join([first, *rest])
