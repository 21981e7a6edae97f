"""An external merge sort by key, whose steps are Dask tasks.

Each partition is read once, sorted, and spilled as a run. A bucket's task then reads one range of each run. Beyond
FAN_IN runs those ranges would get tiny, so groups of runs are first merged, by the same means.
"""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise

import pyarrow as pa

from pipeline import arrays
from pipeline.dataset.grouping.cutting import plan_merges
from pipeline.dataset.grouping.runs import Merge, Run, sort, spill
from pipeline.dataset.plan import Plan
from pipeline.rows.statistics import Statistics
from pipeline.scheduling import running
from pipeline.storage.places import Place

RUN_BYTES = 96 << 20
BUCKET_BYTES = 32 << 20
SMALLEST_BUCKET_BYTES = 4 << 20
SMALLEST_PAGE_BYTES = 128 << 10
FAN_IN = 256


def bucket_size(total: int) -> int:
    return min(max(total // 8, SMALLEST_BUCKET_BYTES), BUCKET_BYTES)


def sort_into_runs(plan: Plan, folder: Place) -> tuple[list[Run], Statistics]:
    # A bucket reads up to a page too much from each run, so the more runs, the smaller the pages.
    size, partitions = plan.source.size(plan.keys), plan.partitions()
    page_bytes = max(bucket_size(size) // (2 * (len(partitions) + size // RUN_BYTES)), SMALLEST_PAGE_BYTES)
    by_partition, found = plan.scan(partial(_sort_partition, folder, page_bytes), "reading", partitions=partitions)
    chains, level = [[run] for runs in by_partition for run in runs], 0  # a chain's runs follow one another in order
    while len(chains) > FAN_IN:
        groups, level = plan_level(chains), level + 1
        merges = [merge for group in groups for merge in group]
        merged = iter(running.run_numbered(partial(_merge, folder, level, page_bytes), merges, "merging"))
        folder.remove_files([run.place.name for chain in chains for run in chain])
        chains = [[next(merged) for _ in group] for group in groups]
    return [run for chain in chains for run in chain], found


def plan_level(chains: list[list[Run]]) -> list[list[Merge]]:
    """The merges that make one chain of each group of chains."""
    groups = -(-len(chains) // FAN_IN)
    edges = pairwise(len(chains) * group // groups for group in range(groups + 1))
    return [plan_merges([run for chain in chains[a:b] for run in chain], BUCKET_BYTES, 0) for a, b in edges]


def _sort_partition(folder: Place, page_bytes: int, number: int, tables: Iterator[pa.Table]) -> list[Run]:
    runs: list[Run] = []
    for table in arrays.gather((table.drop_columns("width") for table in tables), RUN_BYTES):
        runs.append(spill(sort(table), folder / f"0-{number}-{len(runs)}", page_bytes))
        del table  # before the next one is gathered
    return runs


def _merge(folder: Place, level: int, page_bytes: int, number: int, merge: Merge) -> Run:
    return spill(merge(), folder / f"{level}-{number}", page_bytes)
