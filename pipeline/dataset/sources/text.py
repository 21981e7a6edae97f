"""LibSVM text files as a source of rows."""

from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property, partial
from itertools import groupby
from operator import attrgetter
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline import arrays
from pipeline.dataset.sources.base import KeyRange, Metadata, Source
from pipeline.dataset.sources.text_partition import TextPartition
from pipeline.errors import ParseError
from pipeline.formats.libsvm import manifest, rejects
from pipeline.formats.libsvm.diagnose import explain
from pipeline.formats.libsvm.dialect import Dialect, FileFacts
from pipeline.formats.libsvm.options import Options
from pipeline.formats.libsvm.sniff import sniff
from pipeline.rows import columns
from pipeline.rows.block import Counters, Keys
from pipeline.rows.statistics import Statistics
from pipeline.scheduling import cluster, running
from pipeline.scheduling.planning import default_blocksize
from pipeline.storage import bzip2, lines
from pipeline.storage.files import File
from pipeline.storage.listing import Listing
from pipeline.storage.outputs import home_of
from pipeline.storage.places import Place
from pipeline.storage.ranges import ByteRange, split

_FOLDER_ROLES = {name: name for name in ("key", "label", "weight", "qid", "comment")}


class TextSource(Source):
    def __init__(
        self,
        listings: list[Listing],
        given: dict[str, Any],
        blocksize: int | None = None,
        rejects_file: Place | None = None,
    ) -> None:
        """`given` are the fields of Options that the user gave. An output of ours supplies others."""
        self.roots = [listing.root for listing in listings]
        self._blocksize, self.rejects = blocksize, rejects_file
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

        if rejects_file:
            rejects.check_target(rejects_file, self.roots, self._files)

    def token(self, keys: Keys) -> object:
        return self.roots, self._files, vars(self._options), self._blocksize

    def files(self, keys: Keys) -> list[File]:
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
    def _metadata(self) -> Metadata:
        dialect = self._sniffed[0]
        options = dialect.options
        own = {"key": dialect.keyed and pa.large_string(), "label": columns.LABEL_TYPES.get(options.labels)}
        own["weight"] = options.weights and pa.float64()
        fields = {field.name: field.type for table in [*self._constants.values()][:1] for field in table.schema}
        schema = columns.unify([pa.schema(fields | {name: kind for name, kind in own.items() if kind})])
        labels = columns.label_kind(schema) if options.labels == "none" else options.labels
        draws = max((record.manifest.draws for record in self._records if record.manifest), default=0)
        return Metadata(schema, labels, int(options.index_base), dialect.width, draws)

    def metadata(self, keys: Keys) -> Metadata:
        return self._metadata

    def _partition(self, ranges: list[ByteRange]) -> TextPartition:
        dialect, facts = self._sniffed
        files = {found.number for found in ranges}
        return TextPartition(
            ranges,
            dialect,
            {file: facts[file] for file in files if file in facts},
            {file: self._constants[self._folders[file][0]] for file in files if self._constants},
            {file: checksum for file in files if (checksum := self._records[file].checksum) is not None},
        )

    def partitions(self, keys: Keys) -> list[TextPartition]:
        blocksize = self._blocksize or default_blocksize(self.size(keys))
        measured = self._bzip2_blocks if self._blocksize or not cluster.shares_memory() else {}
        return [self._partition(ranges) for ranges in lines.plan(dict(enumerate(self._files)), blocksize, measured)]

    @cached_property
    def _bzip2_blocks(self) -> dict[File, bzip2.Blocks]:
        """Of the files worth splitting. This inflates them, so on one machine the decoder's own threads do better."""
        blocksize = self._blocksize or default_blocksize(self.size(None))
        large = [file for file in self._files if lines.text_bytes(file) > blocksize and not file.is_stream]
        large = [file for file in large if lines.codec_of(file) == "bzip2"]
        ranges = [found for n, file in enumerate(large) for found in split(file, n, 2 * bzip2.SCAN_BYTES)]
        measured = iter(running.run(bzip2.measure, ranges, "measuring") if ranges else ())
        return {large[n]: bzip2.join([next(measured) for _ in own]) for n, own in groupby(ranges, attrgetter("number"))}

    def partitions_by_key(self, keys: Keys, size: int, whole_keys: bool) -> list[KeyRange] | None:
        """Plain text is one group, and key folders are a group each."""
        dialect, facts = self._sniffed
        own_keys = [facts.get(number, FileFacts()).key or "" for number in range(len(self._files))]
        if dialect.keyed and not all(own_keys):
            return None
        by_key = sorted(range(len(own_keys)), key=own_keys.__getitem__)
        wanted = {*own_keys} if keys is None else {*keys}
        files = {number: self._files[number] for number in by_key if own_keys[number] in wanted}
        if not whole_keys:
            planned = lines.plan(files, size)
            fits = all(
                found.stop - found.start <= size and not _is_large_archive(found.file, size)
                for own in planned
                for found in own
            )
            return [KeyRange(self._partition(ranges), None) for ranges in planned] if fits else None
        groups = [
            [ByteRange(files[n], n, 0, files[n].size) for n in own] for _, own in groupby(files, own_keys.__getitem__)
        ]
        sizes = np.array([sum(lines.text_bytes(found.file) for found in group) for group in groups])
        shares = ([found for group in groups[start:stop] for found in group] for start, stop in arrays.cut(sizes, size))
        return [KeyRange(self._partition(own), (own_keys[own[0].number], own_keys[own[-1].number])) for own in shares]

    def size(self, keys: Keys) -> int:
        return sum(map(lines.text_bytes, self._files))

    def has_bounds(self, keys: Keys) -> bool:
        """Counting means reading twice, which pays only where reading is a copy from memory."""
        all_kept = keys is None and self._options.feature_fraction == 1 and self._options.extra_features == "error"
        return all_kept and all(file.is_local and lines.text_bytes(file) == file.size for file in self._files)

    def may_leave_out(self) -> bool:
        has_header = any(facts.header for facts in self._sniffed[1].values())
        return has_header or self._options.on_error == "skip" or self._options.extra_features == "drop"

    def complete(self, found: Statistics) -> Statistics:
        dialect, facts = self._sniffed
        for number, (header, _) in facts.items():
            if header and header.rows != (rows := found.counters.rows_by_file[number]):
                cause = f"the header promises {header.rows} rows, and the file has {rows}"
                raise lines.fault(self._files[number], header.offset, cause)
        if found.counters.skipped and not found.total("rows"):
            raise _all_skipped(self._partition(list(found.counters.ranges_with_rejects)), found.counters.skipped)
        return replace(found, num_labels=max(found.num_labels, dialect.options.num_labels or 0))

    def save_rejects(self, place: Place, counters: Counters) -> None:
        """One task reads again just the ranges that had bad lines, so the main pass only has to count them."""
        place.parent.make_folder(parents=True)
        partition = self._partition(sorted(counters.ranges_with_rejects, key=lambda bad: (bad.number, bad.start)))
        with cluster.on_threads() if place.is_local else nullcontext():  # a worker may have its own folder of that name
            running.run(partial(rejects.save, partition.faults, partition.dialect), [place], "saving rejects")


def _is_large_archive(file: File, size: int) -> bool:
    return lines.text_bytes(file) > max(size, file.size)


def _all_skipped(partition: TextPartition, count: int) -> ParseError:
    fault = next(partition.faults())
    cause = f"all {count:,} lines are bad, so skipping leaves nothing; here, {explain(fault, partition.dialect)}"
    return lines.fault(fault.byte_range.file, fault.offset, cause)
