"""A dataset as buckets: ranges of its sorted keys, each small enough for one task."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline import arrays
from pipeline.dataset.grouping import shuffle
from pipeline.dataset.grouping.cutting import plan_merges
from pipeline.dataset.grouping.runs import Merge, Run, SortedRows, sort
from pipeline.dataset.plan import Plan, report
from pipeline.dataset.reader import Reader
from pipeline.dataset.sources.base import KeyRange, Partition, Request
from pipeline.rows.block import changed_input, check_within
from pipeline.rows.matrices import NO_ROWS
from pipeline.rows.statistics import Statistics
from pipeline.scheduling import cluster
from pipeline.storage.places import Place

_TASKS_PER_THREAD = 8  # a user's function may take far longer on some keys than their size suggests


@dataclass(frozen=True)
class Bucket:
    keys: pa.Table  # the key and width of each key that has rows here
    parts: dict[str, tuple[int, int]]  # for a key that lies in several buckets: which of them this is, of how many
    may_lose_keys: bool  # to steps that had not run when the keys were counted
    load: Callable[[], SortedRows]

    def read(self) -> tuple[SortedRows, arrays.Array]:
        """The rows, and each key's width."""
        rows = self.load()
        places = pc.index_in(rows.keys, self.keys["key"])
        if places.null_count or (len(places) < len(self.keys) and not self.may_lose_keys):
            raise changed_input()
        widths = arrays.numbers(self.keys["width"].take(places))
        check_within(rows.table, np.repeat(widths, np.diff(rows.offsets)))
        return rows, widths

    def part_of(self, key: str) -> tuple[int, int]:
        return self.parts.get(key, (0, 1))

    def as_item(self) -> Any:
        wrap = partial(Bucket, self.keys, self.parts, self.may_lose_keys)
        return self.load.as_item(wrap) if isinstance(self.load, Merge) else self


def group_by_key(plan: Plan, folder: Callable[[], Place | None], whole_keys: bool) -> tuple[list[Bucket], Statistics]:
    """Without `whole_keys`, a large key is cut into several buckets. `folder` is asked for only if rows are sorted."""
    total, tasks = plan.source.size(plan.keys), _TASKS_PER_THREAD * cluster.thread_count()
    size = min(total // tasks + 1, shuffle.BUCKET_BYTES) if whole_keys else shuffle.bucket_size(total)
    # A writer must know each file's rows beforehand, and so cannot wait for the steps to run in the bucket's task.
    steps_can_wait = not plan.steps or (whole_keys and not any(step.reports for step in plan.steps))
    if steps_can_wait and not plan.origin.row_number:
        keys = plan.keys if plan.origin.known(plan.keys) else None
        if grouped := plan.source.partitions_by_key(keys, size, whole_keys):
            return _of_grouped_source(plan, grouped)
    runs, found = shuffle.sort_into_runs(plan, folder())
    return buckets_of_runs(runs, found, tasks if whole_keys else None), found


def buckets_of_runs(runs: list[Run], found: Statistics, tasks: int | None = None) -> list[Bucket]:
    """With `tasks`, keys stay whole, in at least that many buckets if there are enough keys."""
    names = found.names
    if tasks and runs:
        cuts = names.take(arrays.to_arrow(np.arange(tasks) * len(names) // tasks))
        merges = plan_merges(runs, shuffle.BUCKET_BYTES, np.inf, cuts)
    else:
        merges = plan_merges(runs, shuffle.bucket_size(sum(int(run.sizes.sum()) for run in runs)), shuffle.BUCKET_BYTES)
    starts = [arrays.search(names, merge.start.key)[0] if merge.start else 0 for merge in merges]
    # A boundary that is past page 0 lies inside its key, which so has rows in the bucket before it too.
    stops = [stop + bool(m.stop and m.stop.page) for m, stop in zip(merges, [*starts[1:], len(names)], strict=False)]
    return _buckets(list(merges), list(zip(starts, stops, strict=True)), found, False)


def _of_grouped_source(plan: Plan, grouped: list[KeyRange]) -> tuple[list[Bucket], Statistics]:
    """Each partition is a bucket as it stands. A pass finds the widths and each one's keys, if unknown."""
    plan.origin.require_visible(plan.keys)
    partitions, edges = [own.partition for own in grouped], [own.edges for own in grouped]
    if (found := plan.origin.known(plan.keys)) and all(edges):
        report(found)
    elif all(edges):
        found = plan.count_source()
    else:
        edges, found = plan.scan(_first_and_last_key, "counting", request=Request(values=False), partitions=partitions)
    loads: list[Callable[[], SortedRows]] = []
    ranges, reader = [], plan.reader()
    for partition, edge in zip(partitions, edges, strict=True) if found.total("rows") else ():
        if edge and (start := arrays.search(found.names, edge[0])[0]) < (
            stop := sum(arrays.search(found.names, edge[1]))
        ):
            loads.append(partial(_read_grouped, reader, partition))
            ranges.append((start, stop))
    return _buckets(loads, ranges, found, bool(plan.steps)), replace(found, schema=plan.schema_after(found.schema))


def _buckets(
    loads: list[Callable[[], SortedRows]], ranges: list[tuple[int, int]], found: Statistics, may_lose_keys: bool
) -> list[Bucket]:
    """`ranges` says which of the sorted keys each bucket has. Only its first and last can be in other buckets too."""
    counts, seen = Counter(place for start, stop in ranges for place in {start, stop - 1}), Counter[int]()
    buckets = []
    for load, (start, stop) in zip(loads, ranges, strict=True):
        shared = [place for place in {start, stop - 1} if counts[place] > 1]
        parts = {found.names[place].as_py(): (seen[place], counts[place]) for place in shared}
        seen.update(shared)
        # A copy, since pickling a slice would send every key to every task.
        own = pa.table({name: pa.concat_arrays(found.keys[name][start:stop].chunks) for name in ("key", "width")})
        buckets.append(Bucket(own, parts, may_lose_keys, load))
    return buckets


def _first_and_last_key(number: int, tables: Iterator[pa.Table]) -> tuple[str, str] | None:
    ranges = [pc.min_max(table["key"]).as_py().values() if "key" in table.column_names else [""] for table in tables]
    return (min(map(min, ranges)), max(map(max, ranges))) if ranges else None


def _read_grouped(reader: Reader, partition: Partition) -> SortedRows:
    return sort(arrays.concatenate([block.table for block in reader(partition)] or [NO_ROWS]))
