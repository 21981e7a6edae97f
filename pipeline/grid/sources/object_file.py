"""A Spark object file as a grid."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pipeline import arrays
from pipeline.formats.objectfile.elements import Elements, ElementType
from pipeline.formats.objectfile.parts import ObjectFile, find_parts, first_element
from pipeline.grid.model import BLOCK_BYTES, ID_TYPES, Block, Grid, Partition, new_values, rows_per_block, take
from pipeline.scheduling import planning, running
from pipeline.storage import ranges
from pipeline.storage.listing import Listing

_INDEX_ROWS = 250_000  # few, since each partition of a grid reads those of its index that it overlaps
_USUAL_RATIO = 4  # of inflated to compressed size


@dataclass(frozen=True)
class RecordRange(Partition):
    """The records between the sync markers that follow `start` and `stop`.

    Once counted, `start` and `stop` are record boundaries, and it is the `rows` elements after the first `skipped`.
    """

    part: ObjectFile
    type: ElementType
    start: int
    stop: int
    skipped: int = 0
    rows: int | None = None

    def elements(self) -> Iterator[Elements]:
        seen = -self.skipped
        for found in self.part.elements(self.type, self.start, self.stop, exact=self.rows is not None):
            running.stop_if_abandoned()
            yield found if self.rows is None else found[max(-seen, 0) : max(self.rows - seen, 0)]
            seen += len(found)

    @staticmethod
    def _cut(batches: Iterable[Elements], size_for: Callable[[Elements], int]) -> Iterator[tuple[int, Elements]]:
        """The elements in groups of `size_for(the first of them)`: each batch, after its position in its group."""
        filled = size = 0
        for found in batches:
            while len(found):
                if filled == size:
                    filled, size = 0, size_for(found)
                head, found = found[0 : size - filled], found[size - filled :]
                yield filled, head
                filled += len(head)

    def blocks(self, positions: Sequence[int], ids: Sequence[str]) -> Iterator[Block]:
        size, stop = self.rows or rows_per_block(self.type.width), 0

        def filled() -> Block:
            return Block(take(values[:, :stop], positions), {name: own[name][:stop] for name in ids})

        for start, found in self._cut(self.elements(), lambda _: size):
            if start == 0:
                values = new_values(self.type.width if positions else 0, size)
                own = {name: np.empty(size, arrays.dtype_of(ID_TYPES[name])) for name in ids}
            stop = start + len(found)
            for name in ids:
                own[name][start:stop] = found.id(name)
            if positions:
                found.decode(values, start)
            if stop == size:
                yield filled()
        if stop % size:
            yield filled()

    def counted(self) -> list["RecordRange"]:
        width = self.type.width
        usual = max(rows_per_block(width, 2 * BLOCK_BYTES), rows_per_block(width)) if width > 1 else _INDEX_ROWS

        def size_for(found: Elements) -> int:  # never less than its records, which must be read whole
            return max(usual, rows_per_block(width, len(found.records.data)))

        counted: list[RecordRange] = []
        for start, found in self._cut(
            self.part.declared(self.type, self.start, self.stop) or self.elements(), size_for
        ):
            if start == 0:
                counted.append(replace(self, start=found.records.start, skipped=found.first))
            counted[-1] = replace(counted[-1], stop=found.records.stop, rows=start + len(found))
        return counted


def open_object_file(listings: list[Listing], blocksize: int | None) -> Grid:
    parts = [part for listing in listings for part in find_parts(listing)]
    ((element, described, dtype, codec),) = running.run(first_element, [parts], "opening")
    if not element.shape:
        return Grid([], None, described, codec, len(parts))
    ratio = 1 if codec == "none" else _USUAL_RATIO
    usual = planning.default_blocksize(ratio * sum(part.file.size for part in parts))
    block_bytes = 8 * element.width * rows_per_block(element.width)
    size = (
        blocksize or (block_bytes if block_bytes > BLOCK_BYTES else usual) // ratio
    )  # a wide grid's blocks are larger
    partitions = [
        RecordRange(part, element, own.start, own.stop) for part in parts for own in ranges.split(part.file, 0, size)
    ]
    ids = {name: ID_TYPES[name] for name in element.ids}
    return Grid(
        partitions,
        range(element.width),
        described,
        codec,
        len(parts),
        dtype,
        ids,
        is_index=element.numbers == ["index"] and not element.ids,
    )
