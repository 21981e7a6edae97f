"""Lines to a block: allocating the kernel's columns, running it, and wrapping what it filled."""

import hashlib
import mmap
from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike

from pipeline import arrays
from pipeline.arrays import Array
from pipeline.formats.libsvm.diagnose import Fault
from pipeline.formats.libsvm.dialect import Dialect, FileFacts, byte_array
from pipeline.formats.libsvm.kernels import parse_types as t
from pipeline.formats.libsvm.kernels.characters import HASH, count_marks
from pipeline.formats.libsvm.kernels.decode_pairs import SCRATCH_BYTES
from pipeline.formats.libsvm.kernels.parse_lines import parse_lines
from pipeline.formats.libsvm.kernels.sample_values import KEEP_ALL, sample_values
from pipeline.formats.libsvm.kernels.sort_row import RADIX
from pipeline.rows.block import Block, Counters
from pipeline.rows.matrices import Buffers, room_for
from pipeline.storage.lines import Lines, Segment

_WORTH_A_MAP = 128 << 10  # bytes
_OFFSET_BITS = 44  # of a position; the file's number takes the rest


def bounds(lines: Lines, dialect: Dialect) -> tuple[int, int]:
    """The most rows, and the most stored values, that these lines could hold."""
    return count_marks(lines.array, lines.size, bool(dialect.options.bare_indices or dialect.options.hash_features))


class Workspace:
    """Arrays that no block keeps, reused from batch to batch. Most are never touched, and so take no memory."""

    def __init__(self) -> None:
        self._maps: dict[str, mmap.mmap] = {}
        self.scratch = np.frombuffer(pa.allocate_buffer(SCRATCH_BYTES), np.uint8)  # Arrow aligns it to a cache line
        self.needs_extras = False  # since an earlier batch did

    def array(self, name: str, count: int, dtype: DTypeLike) -> Array:
        size = count * np.dtype(dtype).itemsize
        if size < _WORTH_A_MAP:
            return np.empty(count, dtype)
        if len(self._maps.get(name, b"")) < size:
            self._maps[name] = mmap.mmap(-1, size + size // 4, access=mmap.ACCESS_COPY)
        return np.frombuffer(self._maps[name], dtype, count)


class Parsed:
    """The good rows of a batch of lines, and the faults of the rest. Read the faults before the next batch.

    With `positions`, the block has a column `position` that tells a row from all others in the input, at any block
    size: its offset in its file's text, plus the file's number times 2**44. Without `values`, the same lines are
    refused, but the values are not converted and the block has no column of them.
    """

    def __init__(
        self,
        lines: Lines,
        dialect: Dialect,
        facts: Mapping[int, FileFacts],
        workspace: Workspace,
        space: Buffers | None = None,
        *,
        positions: bool = False,
        values: bool = True,
    ) -> None:
        self._lines, self._dialect, self._facts, self._workspace = lines, dialect, facts, workspace
        self._positions, self._values = positions, values
        self._rows, self._pairs = bounds(lines, dialect)
        rules = dialect.rules
        if (
            rules.labels in (t.MULTI, t.TEXT)
            or rules.width_by_key
            or rules.separator_is_guessed_tab
            or dialect.options.hash_features
        ):
            workspace.needs_extras = True
        index_type: DTypeLike = np.int32
        while (need := self._run(index_type, space)) != t.OK:
            index_type = np.int64 if need == t.NEEDS_INT64 else index_type
            workspace.needs_extras |= need == t.NEEDS_EXTRAS

    def _run(self, index_type: DTypeLike, space: Buffers | None) -> int:
        """OK, or what the kernel needs for another try."""
        out = self._out = self._allocate(index_type, space)
        extras = self._extras = self._allocate_extras(index_type) if self._workspace.needs_extras else None
        self._counters = Counters()
        self._fault_ranges: list[tuple[Segment, range]] = []
        text, options = self._lines.array, self._dialect.options
        all_rules = self._dialect.rules if self._values else self._dialect.rules._replace(convert=False)
        hashed = None if options.hash_features is None else int(options.hash_features)
        for segment in self._lines.segments:
            header, key = self._facts.get(segment.byte_range.number, FileFacts())
            if header and 0 <= header.offset - segment.offset < segment.stop - segment.start:
                text[segment.start + header.offset - segment.offset] = HASH
            rules = all_rules
            if header and header.labels is None:
                rules = rules._replace(empty_rows_from=segment.start + header.offset - segment.offset)
            if key:
                rules = rules._replace(separator=byte_array(b""), fixed_key=byte_array(key.encode()))
            rows_before, faults_before, _ = out.counts.tolist()
            parse_lines(text, segment.start, segment.stop, rules, hashed, extras, out)
            rows, faults, self._counters.dropped = out.counts.tolist()
            if options.feature_fraction < 1:
                self._sample(segment, rows_before, rows)
            if self._positions:
                file_start = (segment.byte_range.number << _OFFSET_BITS) + segment.offset - segment.start
                out.line_starts[rows_before:rows] += file_start
            if header:
                self._counters.rows_by_file[segment.byte_range.number] += rows - rows_before + faults - faults_before
            if faults > faults_before:
                if (status := int(out.faults[3 * faults - 2])) >= t.NEEDS_INT64:
                    return status
                self._fault_ranges.append((segment, range(faults_before, faults)))
                self._counters.ranges_with_rejects[segment.byte_range] = None
                self._counters.skipped = faults
                if not rules.skip_faults:
                    break
        return t.OK

    def _sample(self, segment: Segment, first: int, last: int) -> None:
        """A row's salt is its place in its file, so that partitions do not matter."""
        out, options = self._out, self._dialect.options
        digest = hashlib.sha256(f"{int(options.seed)} {segment.byte_range.number}".encode()).digest()
        salts = out.line_starts[first:last] + (int.from_bytes(digest[:7]) + segment.offset - segment.start)
        keep_below = int(float(options.feature_fraction) * KEEP_ALL)
        sample_values(out.offsets[first:], out.indices, out.values, salts, keep_below)

    def _allocate(self, index_type: DTypeLike, space: Buffers | None) -> t.Output:
        """Room for the most that these lines could hold, since the kernel checks no bounds."""
        rules, size = self._dialect.rules, self._lines.size
        rows, pairs = self._rows + 1, self._pairs
        longest_fixed_key = max((len(facts.key or "") for facts in self._facts.values()), default=0)
        key_bytes = size + 4 * longest_fixed_key * rows if self._dialect.keyed else 0

        reuse = self._workspace.array

        def offsets(wanted: bool = True) -> Array:
            column = np.empty(rows if wanted else 1, np.int64)
            column[0] = 0
            return column

        free_indices, free_values = space or (None, None)
        return t.Output(
            counts=np.zeros(3, np.int64),
            faults=reuse("faults", 3 * rows if rules.skip_faults else 3, np.int64),
            line_starts=np.empty(rows, np.int64),
            offsets=offsets(),
            indices=room_for(pairs, index_type, free_indices),
            values=room_for(pairs, np.float64, free_values) if self._values else reuse("values", pairs, np.float64),
            widths=np.empty(rows, np.int64),
            key_offsets=offsets(self._dialect.keyed),
            keys=reuse("keys", key_bytes, np.uint8),
            labels=reuse("labels", size // 2 + 1, np.float64) if rules.labels == t.MULTI else np.empty(rows),
            weights=np.empty(rows if rules.weights else 0, np.float64),
            has_qid=np.zeros(rows, bool),
            qids=reuse("qids", rows, np.int64),
            has_comment=np.zeros(rows, bool),
            comment_offsets=offsets(),
            comments=reuse("comments", size, np.uint8),
            scratch=self._workspace.scratch,
        )

    def _allocate_extras(self, index_type: DTypeLike) -> t.Extras:
        labels, reuse = self._dialect.rules.labels, self._workspace.array
        return t.Extras(
            np.zeros(self._rows + 1 if labels in (t.MULTI, t.TEXT) else 1, np.int64),
            reuse("label_text", self._lines.size if labels == t.TEXT else 0, np.uint8),
            *self._dialect.widths_by_key,
            spare_indices=reuse("spare_indices", self._pairs, index_type),
            spare_values=reuse("spare_values", self._pairs, np.float64),
            bins=np.empty(RADIX, np.int64),
        )

    def faults(self) -> Iterator[Fault]:
        buffer = self._lines.buffer
        for segment, numbers in self._fault_ranges:
            for start, status, detail in self._out.faults[3 * numbers.start : 3 * numbers.stop].reshape(-1, 3).tolist():
                line = bytes(memoryview(buffer)[start : buffer.find(b"\n", start)])
                key = self._facts.get(segment.byte_range.number, FileFacts()).key
                detail -= 0 if status in (t.REPEATED_INDEX, t.INDEX_PAST_WIDTH) else start
                yield Fault(segment.byte_range, segment.offset + start - segment.start, line, status, detail, key)

    def block(self) -> Block:
        out, extras, rules = self._out, self._extras, self._dialect.rules
        rows = int(out.counts[t.ROWS])

        def trimmed(offsets: Array, items: Array) -> tuple[Array, Array]:
            return offsets[: rows + 1], items[: offsets[rows]].copy()

        offsets = out.offsets[: rows + 1]
        columns = {
            "indices": arrays.to_lists(offsets, out.indices[: offsets[-1]]),
            "values": arrays.to_lists(offsets, out.values[: offsets[-1]]),
            "width": arrays.to_arrow(out.widths[:rows]),
        }
        if not self._values:
            del columns["values"]
        if self._dialect.keyed:
            columns["key"] = arrays.to_strings(*trimmed(out.key_offsets, out.keys))
        if extras and rules.labels == t.MULTI:
            columns["label"] = arrays.to_lists(*trimmed(extras.label_offsets, out.labels))
        elif extras and rules.labels == t.TEXT:
            columns["label"] = arrays.to_strings(*trimmed(extras.label_offsets, extras.label_text))
        elif rules.labels != t.NONE:
            columns["label"] = arrays.to_arrow(out.labels[:rows])
        if self._positions:
            columns["position"] = arrays.to_arrow(out.line_starts[:rows])
        if rules.weights:
            columns["weight"] = arrays.to_arrow(out.weights[:rows])
        if (has_qid := out.has_qid[:rows]).any():
            columns["qid"] = arrays.to_arrow(np.where(has_qid, out.qids[:rows], 0), has_qid)
        if (has_comment := out.has_comment[:rows]).any():
            columns["comment"] = _as_utf8(arrays.to_strings(*trimmed(out.comment_offsets, out.comments), has_comment))
        return Block(pa.table(columns), self._counters)


def _as_utf8(comments: pa.Array) -> pa.Array:
    try:
        comments.validate(full=arrays.ragged(comments)[1].max(initial=0) >= 0x80)  # ASCII needs no look
    except pa.ArrowInvalid:
        raw = comments.view(pa.large_binary()).to_pylist()
        return pa.array([None if text is None else text.decode(errors="replace") for text in raw], pa.large_string())
    return comments
