"""LibSVM text files as a source of rows."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from typing import Any

import pyarrow as pa

from pipeline.dataset.sinks import rejects
from pipeline.dataset.sources.source import FindSpace, Part, Source, Traits
from pipeline.errors import ParseError
from pipeline.formats.libsvm import manifest
from pipeline.formats.libsvm.diagnose import Fault, explain, other_format
from pipeline.formats.libsvm.dialect import Dialect, FileFacts
from pipeline.formats.libsvm.options import Options
from pipeline.formats.libsvm.parse import Parsed, Workspace, bounds
from pipeline.formats.libsvm.sniff import sniff
from pipeline.rows import columns
from pipeline.rows import survey as surveys
from pipeline.rows.block import Block, select
from pipeline.rows.survey import Survey
from pipeline.storage import lines
from pipeline.storage.files import File
from pipeline.storage.listing import Listing
from pipeline.storage.outputs import home_of
from pipeline.storage.places import Place
from pipeline.storage.ranges import ByteRange

_FOLDER_ROLES = {name: name for name in ("key", "label", "weight", "qid", "comment")}


@dataclass
class TextPart(Part):
    number: int
    ranges: list[ByteRange]
    dialect: Dialect
    facts: dict[int, FileFacts]
    constants: dict[int, pa.Table] = field(default_factory=dict)  # by file, like `facts`: its folders' columns
    checksums: dict[int, int] = field(default_factory=dict)

    def blocks(self, key: str | None, space: FindSpace = None) -> Iterator[Block]:
        workspace = Workspace()
        for found in self.ranges:
            if found.start == 0 and found.number in self.checksums:
                manifest.verify(found.file, self.checksums[found.number])
        for _, (first, *rest) in groupby(self.ranges, lambda found: id(self.constants.get(found.number))):
            for block in self._parse([first, *rest], workspace, space):
                if (constants := self.constants.get(first.number)) is not None:
                    block.table = columns.with_constants(block.table, constants, str(first.file.place.parent))
                yield replace(block, table=select(block.table, key))

    def _parse(self, ranges: list[ByteRange], workspace: Workspace, space: FindSpace) -> Iterator[Block]:
        looked_at: set[File] = set()
        for batch in lines.read_lines(ranges):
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
            yield block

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
        listings: list[Listing],
        given: dict[str, Any],
        blocksize: int | None = None,
        rejects_place: Place | None = None,
    ) -> None:
        """`given` are the fields of Options that the user gave. An output of ours supplies others."""
        self.roots, self._blocksize, self.rejects_place = (
            [listing.root for listing in listings],
            blocksize,
            rejects_place,
        )
        self._files = [file for listing in listings for file in listing.files]
        self._records: list[manifest.Recorded] = []
        self._folders: list[tuple[str, dict[str, str | None]]] = []
        for listing in listings:
            recorded = manifest.read_recorded(listing)
            for file in listing.files:
                folder = home_of(file.place.parent) if file in recorded else file.place.parent
                self._records.append(recorded.get(file, manifest.Recorded()))
                self._folders.append((str(folder), listing.columns(folder)))
        self._options = Options(**manifest.recorded_options(self._records, self._files, given))

    def files(self, key: str | None) -> list[File]:
        return self._files

    @cached_property
    def _constants(self) -> dict[str, pa.Table]:
        has_columns = any(values for _, values in self._folders)
        return columns.from_folders(dict(self._folders), _FOLDER_ROLES) if has_columns else {}

    @cached_property
    def _sniffed(self) -> tuple[Dialect, dict[int, FileFacts]]:
        options = self._options
        if options.scikit_learn_rules:
            return Dialect(options), {}
        keys = {n: record.key for n, record in enumerate(self._records) if record.key and options.key_sep is not False}
        in_folders = {n: key for n, (_, values) in enumerate(self._folders) if (key := values.get("key"))}
        if in_folders and not sniff(self._files, replace(options, num_features=None), keys)[0].keyed:
            keys = in_folders
        return sniff(self._files, options, keys)

    @cached_property
    def traits(self) -> Traits:
        dialect = self._sniffed[0]
        options = dialect.options
        own = {"key": dialect.keyed and pa.large_string(), "label": columns.LABEL_TYPES.get(options.labels)}
        own["weight"] = options.weights and pa.float64()
        fields = {field.name: field.type for table in [*self._constants.values()][:1] for field in table.schema}
        schema = columns.unify([pa.schema(fields | {name: kind for name, kind in own.items() if kind})])
        labels = columns.label_kind(schema) if options.labels == "none" else options.labels
        return Traits(schema, labels, int(options.index_base))

    @cached_property
    def _parts(self) -> list[TextPart]:
        return [self._part(number, ranges) for number, ranges in enumerate(lines.plan(self._files, self._blocksize))]

    def _part(self, number: int, ranges: list[ByteRange]) -> TextPart:
        dialect, facts = self._sniffed
        files = {found.number for found in ranges}
        return TextPart(
            number,
            ranges,
            dialect,
            {file: facts[file] for file in files if file in facts},
            {file: self._constants[self._folders[file][0]] for file in files if self._constants},
            {file: checksum for file in files if (checksum := self._records[file].checksum) is not None},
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
