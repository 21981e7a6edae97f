"""Grouping rows by key: an external merge sort whose steps are Dask tasks.

Each partition is parsed once, sorted, and spilled. The spills' page indices alone decide the buckets: ranges of
keys of about equal size, with a large key cut into several. A bucket's task reads one byte range of each sorted run.
Beyond FAN_IN runs those ranges would get tiny, so groups of runs are first merged, by the same means.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa

from pipeline import arrays
from pipeline.dataset.grouping import spill
from pipeline.dataset.grouping.spill import Bucket, Cut, Spill
from pipeline.dataset.sources.source import Part, Source, scan
from pipeline.rows.block import Grouping
from pipeline.rows.survey import Survey
from pipeline.scheduling import execution
from pipeline.storage.places import Place

RUN_BYTES = 96 << 20
BUCKET_BYTES = 32 << 20
SMALLEST_BUCKET_BYTES = 4 << 20
SMALLEST_PAGE_BYTES = 128 << 10
FAN_IN = 256


@dataclass(frozen=True)
class Shuffled:
    folder: Place
    spills: list[Spill]
    survey: Survey

    def buckets(self) -> list[Bucket]:
        total = sum(int(found.ends[-1]) for found in self.spills)
        size = min(max(total // 8, SMALLEST_BUCKET_BYTES), BUCKET_BYTES)
        return plan(self.spills, size, BUCKET_BYTES)

    def buckets_of_whole_keys(self, also_cut_at: pa.Array) -> list[Bucket]:
        return plan(self.spills, BUCKET_BYTES, np.inf, also_cut_at)


def shuffle(source: Source, key: str | None, folder: Place) -> Shuffled:
    # A bucket reads up to a page too much from each run, so the more runs, the smaller the pages.
    size = source.size(key)
    expected_runs = len(source.parts(key)) + size // RUN_BYTES
    page_bytes = max(min(BUCKET_BYTES, size // 8) // (2 * expected_runs), SMALLEST_PAGE_BYTES)
    by_part, survey = scan(source, key, partial(_spill_part, folder, page_bytes), "reading")
    runs = [[found] for spills in by_part for found in spills]
    level = 0
    while len(runs) > FAN_IN:
        level += 1
        runs = _merge_groups(runs, folder, level, page_bytes)
    return Shuffled(folder, [found for run in runs for found in run], survey)


def _spill_part(folder: Place, page_bytes: int, part: Part, tables: Iterator[pa.Table]) -> list[Spill]:
    spills: list[Spill] = []
    for table in arrays.gather((table.drop_columns("width") for table in tables), RUN_BYTES):
        spills.append(spill.write(spill.sort(table), folder, f"0-{part.number}-{len(spills)}", page_bytes))
        del table  # before the next one is gathered
    return spills


def plan_merges(runs: list[list[Spill]]) -> list[list[Bucket]]:
    """The buckets of each group of runs."""
    groups = -(-len(runs) // FAN_IN)
    edges = pairwise(len(runs) * group // groups for group in range(groups + 1))
    return [plan([found for run in runs[a:b] for found in run], BUCKET_BYTES, 0) for a, b in edges]


def _merge_groups(runs: list[list[Spill]], folder: Place, level: int, page_bytes: int) -> list[list[Spill]]:
    groups = plan_merges(runs)
    work = [bucket for buckets in groups for bucket in buckets]
    merged = iter(execution.run_numbered(partial(_merge_bucket, folder, level, page_bytes), work, "merging"))
    folder.remove_files([found.name for run in runs for found in run])
    return [[next(merged) for _ in buckets] for buckets in groups]


def _merge_bucket(folder: Place, level: int, page_bytes: int, number: int, bucket: Bucket) -> Spill:
    return spill.write(spill.read(bucket, folder), folder, f"{level}-{number}", page_bytes)


def plan(spills: list[Spill], size: int, split_above: float, also_cut_at: pa.Array | None = None) -> list[Bucket]:
    """Buckets of about `size` bytes, none empty. Only a key of more than `split_above` bytes is cut in two."""
    if not spills:
        return []
    sizes = np.concatenate([np.diff(found.ends) for found in spills])
    count = len(sizes)
    edge_keys = [found.first_keys for found in spills] + [found.last_keys for found in spills]
    edge_keys += [] if also_cut_at is None else [also_cut_at]
    ranking = Grouping(pa.concat_arrays(edge_keys), 0)
    # A place in the sorted rows is one integer: the key's rank times the number of pages, plus the page.
    first_ranks, last_ranks, extra_ranks = np.split(ranking.groups.astype(np.int64), [count, 2 * count])
    starts, stops = first_ranks * count + np.arange(count), last_ranks * count + np.arange(count)

    order = np.argsort(starts)
    opening = 1 + np.flatnonzero(np.diff((np.cumsum(sizes[order]) - sizes[order]) // size))
    ranks = first_ranks[order[opening]]
    inside_key = (np.bincount(first_ranks, sizes)[ranks] > split_above) & (first_ranks[order[opening - 1]] == ranks)
    cuts = np.union1d(np.where(inside_key, starts[order[opening]], ranks * count), extra_ranks * count)
    cuts = cuts[cuts > 0]

    keys = ranking.keys.take(arrays.to_arrow(cuts // count)).to_pylist()
    edges = [None, *map(Cut, keys, (cuts % count).tolist()), None]
    reads = _reads(spills, np.searchsorted(cuts, starts, "right"), np.searchsorted(cuts, stops, "right"))
    names = np.array([found.name for found in spills], object)
    by_bucket = np.split(reads, np.searchsorted(reads[:, 0], np.arange(1, len(cuts) + 1)))
    return [
        Bucket(names[own[:, 1]].tolist(), own[:, 2:], start, stop)
        for own, (start, stop) in zip(by_bucket, pairwise(edges), strict=True)
    ]


def _reads(spills: list[Spill], first_buckets: arrays.Array, last_buckets: arrays.Array) -> arrays.Array:
    """Rows of (bucket, spill, first byte, end, first page), by bucket, given the buckets that each page touches."""
    reads = []
    page = 0
    for number, found in enumerate(spills):
        pages = slice(page, page + len(found.first_keys))
        firsts, lasts = first_buckets[pages], last_buckets[pages]
        buckets = np.arange(firsts[0], lasts[-1] + 1)
        start, stop = np.searchsorted(lasts, buckets), np.searchsorted(firsts, buckets, "right")
        own = np.column_stack(
            [buckets, np.full_like(buckets, number), found.ends[start], found.ends[stop], page + start]
        )
        reads.append(own[stop > start])
        page = pages.stop
    joined = np.concatenate(reads)
    return joined[np.argsort(joined[:, 0], kind="stable")]
