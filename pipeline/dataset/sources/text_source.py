"""LibSVM text files as a source of rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from pipeline.dataset.sinks import rejects
from pipeline.dataset.sources.source import FindSpace, Part, Source, Traits
from pipeline.errors import ParseError
from pipeline.formats.libsvm.diagnose import Fault, explain, other_format
from pipeline.formats.libsvm.dialect import Dialect, FileFacts
from pipeline.formats.libsvm.options import Options
from pipeline.formats.libsvm.parse import Parsed, Workspace, bounds
from pipeline.formats.libsvm.sniff import sniff
from pipeline.rows import survey as surveys
from pipeline.rows.block import Block, select
from pipeline.rows.survey import Survey
from pipeline.storage import lines
from pipeline.storage.files import File
from pipeline.storage.places import Place
from pipeline.storage.ranges import ByteRange


@dataclass
class TextPart(Part):
    number: int
    ranges: list[ByteRange]
    dialect: Dialect
    facts: dict[int, FileFacts]

    def blocks(self, key: str | None, space: FindSpace = None) -> Iterator[Block]:
        workspace = Workspace()
        looked_at: set[File] = set()
        for batch in lines.read_lines(self.ranges):
            parsed = Parsed(batch, self.dialect, self.facts, workspace, space() if space else None)
            if self.dialect.options.on_error == "raise" and (fault := next(parsed.faults(), None)):
                _refuse_other_format(fault.byte_range.file)
                raise lines.fault(fault.byte_range.file, fault.offset, explain(fault, self.dialect))
            block = parsed.block()
            for file in {
                byte_range.file for byte_range in block.counters.ranges_with_rejects if byte_range.start == 0
            } - looked_at:
                _refuse_other_format(file)
                looked_at.add(file)
            yield replace(block, table=select(block.table, key))

    def bounds(self) -> tuple[int, int]:
        counts = [bounds(batch, self.dialect) for batch in lines.read_lines(self.ranges)]
        return sum(rows for rows, _ in counts), sum(pairs for _, pairs in counts)

    def faults(self) -> Iterator[Fault]:
        workspace = Workspace()
        for batch in lines.read_lines(self.ranges):
            yield from Parsed(batch, self.dialect, self.facts, workspace).faults()


def _refuse_other_format(file: File) -> None:
    """Even when bad lines are skipped: such a file has no lines to speak of."""
    if cause := other_format(lines.read_head(file)):
        raise ParseError(str(file), 1, cause)


class TextSource(Source):
    def __init__(
        self,
        files: list[File],
        options: Options,
        blocksize: int | None = None,
        keys: dict[int, str] | None = None,
        rejects_place: Place | None = None,
    ) -> None:
        self.inputs = [file.place for file in files]
        self._files, self._options, self._blocksize = files, options, blocksize
        self._keys, self.rejects_place = keys or {}, rejects_place

    @cached_property
    def _sniffed(self) -> tuple[Dialect, dict[int, FileFacts]]:
        if self._options.scikit_learn_rules:
            return Dialect(self._options), {}
        return sniff(self._files, self._options, self._keys)

    @property
    def traits(self) -> Traits:
        dialect = self._sniffed[0]
        return Traits(dialect.keyed, dialect.options.labels, int(dialect.options.index_base))

    @cached_property
    def _parts(self) -> list[TextPart]:
        return [self._part(number, ranges) for number, ranges in enumerate(lines.plan(self._files, self._blocksize))]

    def _part(self, number: int, ranges: list[ByteRange]) -> TextPart:
        dialect, facts = self._sniffed
        return TextPart(
            number,
            ranges,
            dialect,
            {byte_range.number: facts[byte_range.number] for byte_range in ranges if byte_range.number in facts},
        )

    def parts(self, key: str | None) -> list[TextPart]:
        return self._parts

    def size(self, key: str | None) -> int:
        return sum(map(lines.text_bytes, self._files))

    def has_bounds(self, key: str | None) -> bool:
        """Counting means reading twice, which pays only where reading is a copy from memory."""
        all_kept = key is None and self._options.feature_fraction == 1 and self._options.extra_features == "error"
        return all_kept and all(file.is_local and lines.text_bytes(file) == file.size for file in self._files)

    def may_leave_out(self) -> bool:
        has_header = any(facts.header for facts in self._sniffed[1].values())
        return has_header or self._options.on_error == "skip" or self._options.extra_features == "drop"

    def complete(self, survey: Survey) -> Survey:
        dialect, facts = self._sniffed
        for number, (header, _) in facts.items():
            if header and header.rows != (found := survey.counters.rows_by_file[number]):
                cause = f"the header promises {header.rows} rows, and the file has {found}"
                raise lines.fault(self._files[number], header.offset, cause)
        if self.rejects_place:
            part = self._part(0, list(survey.counters.ranges_with_rejects))
            rejects.save(part.faults, dialect, self.rejects_place)
            self.rejects_place = None
        if not dialect.keyed:
            survey = surveys.merge([survey, Survey.without_rows(dialect.width or 0)])
        return replace(survey, num_labels=max(survey.num_labels, dialect.options.num_labels or 0))
