"""A dataset as buckets: ranges of its sorted keys, each small enough for one task."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline import arrays
from pipeline.dataset.grouping import shuffle
from pipeline.dataset.grouping.cutting import plan_merges
from pipeline.dataset.grouping.runs import SortedRows, sort
from pipeline.dataset.plan import Plan, Reader
from pipeline.dataset.sources.base import KeyRange, Partition, Request
from pipeline.rows.block import changed_input, check_within
from pipeline.rows.statistics import Statistics
from pipeline.scheduling import cluster
from pipeline.storage.places import Place

_TASKS_PER_THREAD = 8  # a user's function may take far longer on some keys than their size suggests


@dataclass(frozen=True)
class Bucket:
    load: Callable[[], SortedRows]
    keys: pa.Table  # the key and width of each key that has rows here
    parts: dict[str, tuple[int, int]]  # for a key that lies in several buckets: which of them this is, of how many

    def read(self) -> SortedRows:
        rows = self.load()
        if not rows.keys.equals(arrays.whole(self.keys["key"])):
            raise changed_input()
        check_within(rows.table, np.repeat(arrays.numbers(self.keys["width"]), np.diff(rows.offsets)))
        return rows

    def part_of(self, key: str) -> tuple[int, int]:
        return self.parts.get(key, (0, 1))

    def by_key(self) -> list[tuple[str, int, pa.Table]]:
        """Each key, with its width and its rows."""
        table, keys, offsets = self.read()
        tables = (table[start:stop] for start, stop in pairwise(offsets.tolist()))
        return list(zip(keys.to_pylist(), self.keys["width"].to_pylist(), tables, strict=True))


def group_by_key(plan: Plan, folder: Callable[[], Place], whole_keys: bool) -> tuple[list[Bucket], Statistics]:
    """Without `whole_keys`, a large key is cut into several buckets. `folder` is asked for only if rows must spill."""
    total, tasks = plan.source.size(plan.keys), _TASKS_PER_THREAD * cluster.thread_count()
    size = min(total // tasks + 1, shuffle.BUCKET_BYTES) if whole_keys else shuffle.bucket_size(total)
    known = plan.known()
    if (grouped := plan.source.partitions_by_key(plan.keys if known else None, size, whole_keys)) is not None:
        return _of_grouped_source(plan, grouped)
    runs, found = shuffle.sort_into_runs(plan, folder())
    names = found.names
    if whole_keys and runs:
        merges = plan_merges(
            runs, shuffle.BUCKET_BYTES, np.inf, names.take(arrays.to_arrow(np.arange(tasks) * len(names) // tasks))
        )
    else:
        merges = plan_merges(runs, shuffle.bucket_size(found.size), shuffle.BUCKET_BYTES)
    starts = [arrays.search(names, merge.start.key)[0] if merge.start else 0 for merge in merges]
    stops = [
        start + bool(merge.stop and merge.stop.page)
        for merge, start in zip(merges, [*starts[1:], len(names)], strict=False)
    ]
    return _buckets(list(merges), list(zip(starts, stops, strict=True)), found), found


def _of_grouped_source(plan: Plan, grouped: list[KeyRange]) -> tuple[list[Bucket], Statistics]:
    """Each partition is a bucket as it stands. A pass finds the widths and each one's keys, if unknown."""
    plan.require_visible()
    partitions, edges = [own.partition for own in grouped], [own.edges for own in grouped]
    if plan.known() and all(edges):
        found = plan.statistics()
    else:
        edges, found = plan.scan(_first_and_last_key, "counting", request=Request(values=False), partitions=partitions)
    loads: list[Callable[[], SortedRows]] = []
    ranges = []
    for partition, edge in zip(partitions, edges, strict=True):
        if edge and (start := arrays.search(found.names, edge[0])[0]) < (
            stop := sum(arrays.search(found.names, edge[1]))
        ):
            loads.append(partial(_read_grouped, plan.reader, partition))
            ranges.append((start, stop))
    return (_buckets(loads, ranges, found) if found.total("rows") else []), found


def _buckets(loads: list[Callable[[], SortedRows]], ranges: list[tuple[int, int]], found: Statistics) -> list[Bucket]:
    """`ranges` says which of the sorted keys each bucket has. Only its first and last can be in other buckets too."""
    counts, seen = Counter(place for start, stop in ranges for place in {start, stop - 1}), Counter[int]()
    buckets = []
    for load, (start, stop) in zip(loads, ranges, strict=True):
        shared = [place for place in {start, stop - 1} if counts[place] > 1]
        parts = {found.names[place].as_py(): (seen[place], counts[place]) for place in shared}
        seen.update(shared)
        # A copy, since pickling a slice would send every key to every task.
        own = pa.table({name: pa.concat_arrays(found.keys[name][start:stop].chunks) for name in ("key", "width")})
        buckets.append(Bucket(load, own, parts))
    return buckets


def _first_and_last_key(number: int, tables: Iterator[pa.Table]) -> tuple[str, str] | None:
    ranges = [pc.min_max(t["key"]).as_py().values() if "key" in t.column_names else [""] for t in tables if t.num_rows]
    return (min(map(min, ranges)), max(map(max, ranges))) if ranges else None


def _read_grouped(reader: Reader, partition: Partition) -> SortedRows:
    return sort(arrays.concatenate(block.table for block in reader.blocks(partition)))
