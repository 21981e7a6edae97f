"""A merge sort by key, whose steps are Dask tasks.

Each partition is read once and sorted into runs. On threads, runs stay in memory up to a budget and spill past it.
On a cluster they go to a shared folder or, with none, stay with the workers. A bucket's task then reads one range of
each run. With very many runs those ranges would get tiny, so groups of runs are first merged, by the same means.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, pairwise
from typing import Any

import pyarrow as pa

from pipeline import arrays
from pipeline.dataset.grouping.cutting import plan_merges
from pipeline.dataset.grouping.runs import HeldByWorker, Merge, Run, sort, to_run
from pipeline.dataset.plan import Plan
from pipeline.dataset.sources.base import Request
from pipeline.rows.statistics import Statistics
from pipeline.scheduling import cluster, running
from pipeline.storage.places import Place

MEMORY_BYTES = 384 << 20
RUN_BYTES = 96 << 20
BUCKET_BYTES = 32 << 20
SMALLEST_BUCKET_BYTES = 4 << 20
SMALLEST_PAGE_BYTES = 128 << 10
FAN_IN = 256
WORKER_FAN_IN = 32  # where each range of a run is a task of its own


def bucket_size(total: int) -> int:
    return min(max(-(-total // 16), SMALLEST_BUCKET_BYTES), BUCKET_BYTES)


@dataclass(frozen=True)
class Sorter:
    """How the tasks of one sort make their runs."""

    folder: Place | None  # None leaves all runs with the workers
    page_bytes: int
    allowance: int  # the bytes that each partition may keep in memory

    @classmethod
    def of(cls, plan: Plan, partitions: int, folder: Place | None) -> "Sorter":
        # A bucket reads up to a page too much from each run, so the more runs, the smaller the pages.
        size = plan.source.size(plan.keys)
        page_bytes = max(bucket_size(size) // (2 * (partitions + size // RUN_BYTES)), SMALLEST_PAGE_BYTES)
        # Of a far larger input, so small a share saves little time, and would add to the memory that merging takes.
        keeps = cluster.shares_memory() and size <= 2 * MEMORY_BYTES
        return cls(folder, page_bytes, MEMORY_BYTES // partitions if keeps else 0)

    def sort_partition(self, number: int, tables: Iterator[pa.Table]) -> list[Run]:
        writer = RunWriter(self, number)
        for table in tables:
            writer.add(table)
        return writer.finish()

    def reduce(self, runs: list[Run]) -> list[Run]:
        """Merge groups of runs until few enough are left to be merged at once."""
        chains, level = [[run] for run in runs], 0  # a chain's runs follow one another in order of key
        while len(chains) > (fan_in := FAN_IN if self.folder else WORKER_FAN_IN):
            groups, level = plan_level(chains, fan_in), level + 1
            items = [merge.as_item() for group in groups for merge in group]
            done = running.run_and_fold(partial(self._merge, level), items, len, "merging", keep=not self.folder)[0]
            if self.folder:
                self.folder.remove_files([run.rows.name for run in chain(*chains) if isinstance(run.rows, Place)])
            merged = iter(self.indices(done))
            chains = [[next(merged) for _ in group] for group in groups]
        return [*chain(*chains)]

    def _merge(self, level: int, number: int, merge: Merge) -> tuple[list[Run], None]:
        return [to_run(merge(), self.page_bytes, self.folder and self.folder / f"{level}-{number}")], None

    def indices(self, results: list[Any]) -> list[Run]:
        """The runs that tasks gave. Of those that workers hold, only the index is fetched."""
        if self.folder:
            return [*chain(*results)]
        fetched = zip(results, running.run(_without_rows, results, "indexing"), strict=True)
        return [replace(run, rows=HeldByWorker(future, n)) for future, runs in fetched for n, run in enumerate(runs)]


@dataclass
class RunWriter:
    """Turns one partition's tables into runs."""

    sorter: Sorter
    number: int
    runs: list[Run] = field(default_factory=list)
    _waiting: list[pa.Table] = field(default_factory=list)
    _waiting_bytes: int = 0
    _seen_bytes: int = 0

    def add(self, table: pa.Table) -> None:
        self._waiting.append(table := table.drop_columns("width"))
        self._waiting_bytes += table.nbytes
        if self._waiting_bytes >= RUN_BYTES:
            self.finish()

    def finish(self) -> list[Run]:
        if self._waiting:
            self._seen_bytes += self._waiting_bytes
            rows, self._waiting, self._waiting_bytes = sort(arrays.concatenate(self._waiting)), [], 0
            folder = self.sorter.folder if self._seen_bytes > self.sorter.allowance else None
            self.runs.append(
                to_run(rows, self.sorter.page_bytes, folder and folder / f"0-{self.number}-{len(self.runs)}")
            )
        return self.runs


def sort_into_runs(
    plan: Plan, folder: Place | None, rekey: Callable[[pa.Table], pa.Table] | None = None
) -> tuple[list[Run], Statistics]:
    """`rekey` gets each table with its rows' positions, and may give it other keys to be sorted by."""
    partitions = plan.partitions()
    sorter = Sorter.of(plan, len(partitions), folder)
    consume = partial(_sort_rekeyed, sorter, rekey) if rekey else sorter.sort_partition
    request = Request(positions=bool(rekey))
    results, found = plan.scan(consume, "reading", request=request, partitions=partitions, keep=not folder)
    return sorter.reduce(sorter.indices(results)), found


def plan_level(chains: list[list[Run]], fan_in: int) -> list[list[Merge]]:
    """The merges that make one chain of each group of chains."""
    groups = -(-len(chains) // fan_in)
    edges = pairwise(len(chains) * group // groups for group in range(groups + 1))
    return [plan_merges([*chain(*chains[start:stop])], BUCKET_BYTES, 0) for start, stop in edges]


def _sort_rekeyed(
    sorter: Sorter, rekey: Callable[[pa.Table], pa.Table], number: int, tables: Iterator[pa.Table]
) -> list[Run]:
    return sorter.sort_partition(number, map(rekey, tables))


def _without_rows(runs: list[Run]) -> list[Run]:
    return [replace(run, rows=HeldByWorker(None, 0)) for run in runs]
