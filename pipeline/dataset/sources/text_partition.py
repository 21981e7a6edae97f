"""The byte ranges of LibSVM text that one task parses."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby

import pyarrow as pa

from pipeline.dataset.sources.base import Partition, Request
from pipeline.errors import ParseError
from pipeline.formats.libsvm import manifest
from pipeline.formats.libsvm.diagnose import Fault, explain, other_format
from pipeline.formats.libsvm.dialect import Dialect, FileFacts
from pipeline.formats.libsvm.parse import Parsed, Workspace, bounds
from pipeline.rows import columns
from pipeline.rows.block import Block
from pipeline.storage import lines
from pipeline.storage.files import File
from pipeline.storage.ranges import ByteRange


@dataclass
class TextPartition(Partition):
    ranges: list[ByteRange]
    dialect: Dialect
    facts: dict[int, FileFacts]
    constants: dict[int, pa.Table] = field(default_factory=dict)  # by file, like `facts`: its folders' columns
    checksums: dict[int, int] = field(default_factory=dict)

    def blocks(self, request: Request) -> Iterator[Block]:
        workspace = Workspace()
        for found in self.ranges:
            if found.start == 0 and found.number in self.checksums:
                manifest.verify(found.file, self.checksums[found.number])
        for _, (first, *rest) in groupby(self.ranges, lambda found: id(self.constants.get(found.number))):
            for block in self._parse([first, *rest], workspace, request):
                if (constants := self.constants.get(first.number)) is not None:
                    block.table = columns.with_constants(block.table, constants, str(first.file.place.parent))
                yield block

    def _parse(self, ranges: list[ByteRange], workspace: Workspace, request: Request) -> Iterator[Block]:
        looked_at: set[File] = set()
        wanted = {"positions": request.positions, "values": request.values}
        for batch in lines.read_lines(ranges, request.glance):
            buffers = request.buffers() if request.buffers else None
            parsed = Parsed(batch, self.dialect, self.facts, workspace, buffers, **wanted)
            if self.dialect.options.on_error == "raise" and (fault := next(parsed.faults(), None)):
                if request.glance:  # the rows before the bad line may be enough
                    yield parsed.block()
                _refuse_other_format(fault.byte_range.file)
                raise lines.fault(fault.byte_range.file, fault.offset, explain(fault, self.dialect))
            block = parsed.block()
            for file in {bad.file for bad in block.counters.ranges_with_rejects if bad.start == 0} - looked_at:
                _refuse_other_format(file)
                looked_at.add(file)
            yield block

    def bounds(self) -> tuple[int, int]:
        counts = [bounds(batch, self.dialect) for batch in lines.read_lines(self.ranges)]
        return sum(rows for rows, _ in counts), sum(pairs for _, pairs in counts)

    def faults(self) -> Iterator[Fault]:
        workspace = Workspace()
        for batch in lines.read_lines(self.ranges):
            yield from Parsed(batch, self.dialect, self.facts, workspace, values=False).faults()


def _refuse_other_format(file: File) -> None:
    """Even when bad lines are skipped: such a file has no lines to speak of."""
    if cause := other_format(lines.read_head(file)):
        raise ParseError(str(file), 1, cause)
