"""Cutting the sorted order of several runs into buckets, from their page indices alone.

Take two runs whose pages are all of one size, and buckets of two pages:

    run 0   page 0: keys a to b   page 1: b to b   page 2: b to d
    run 1   page 3: keys a to b   page 4: b to c   page 5: d to d

Sorted by first key and then by number, the pages come as 0 3 | 1 2 | 4 5. A bucket opens at each bar: at (b, page 1)
and at (b, page 4). If b is small enough to stay whole, both boundaries move back to (b, page 0), and become one. If it
is large, the second stays, since the page before it starts with b too, and b's rows from page 4 on open a third bucket.
Each bucket then reads, from each run, the pages whose keys reach into it.
"""

from itertools import pairwise

import numpy as np
import pyarrow as pa

from pipeline import arrays
from pipeline.arrays import Array
from pipeline.dataset.grouping.runs import Boundary, Merge, Run
from pipeline.rows.grouping import Grouping


def plan_merges(runs: list[Run], size: int, split_above: float, also_cut_at: pa.Array | None = None) -> list[Merge]:
    """Buckets of about `size` bytes, none empty. Only a key of more than `split_above` bytes is cut in two."""
    if not runs:
        return []
    sizes = np.concatenate([run.sizes for run in runs])
    pages = len(sizes)
    edge_keys = [run.first_keys for run in runs] + [run.last_keys for run in runs]
    ranking = Grouping(pa.concat_arrays(edge_keys + ([] if also_cut_at is None else [also_cut_at])))
    first_ranks, last_ranks, extra_ranks = np.split(ranking.groups.astype(np.int64), [pages, 2 * pages])
    # A boundary is one integer here: its key's rank times the number of pages, plus its page.
    page_starts, page_ends = first_ranks * pages + np.arange(pages), last_ranks * pages + np.arange(pages)

    order = np.argsort(page_starts)
    bars = np.array([start for start, _ in arrays.cut(sizes[order], size)][1:], np.int64)
    opening, before = order[bars], order[bars - 1]
    ranks = first_ranks[opening]
    stays_inside_key = (np.bincount(first_ranks, sizes)[ranks] > split_above) & (first_ranks[before] == ranks)
    cuts = np.union1d(np.where(stays_inside_key, page_starts[opening], ranks * pages), extra_ranks * pages)
    cuts = cuts[cuts > 0]

    keys = ranking.keys.take(arrays.to_arrow(cuts // pages)).to_pylist()
    boundaries = [None, *map(Boundary, keys, (cuts % pages).tolist()), None]
    reads = _reads(runs, np.searchsorted(cuts, page_starts, "right"), np.searchsorted(cuts, page_ends, "right"))
    by_bucket = np.split(reads, np.searchsorted(reads[:, 0], np.arange(1, len(cuts) + 1)))
    return [
        Merge([(runs[n].rows, runs[n].offsets[a : b + 1], page) for _, n, a, b, page in own.tolist()], start, stop)
        for own, (start, stop) in zip(by_bucket, pairwise(boundaries), strict=True)
    ]


def _reads(runs: list[Run], first_buckets: Array, last_buckets: Array) -> Array:
    """Rows of (bucket, run, the start and stop of its pages, the first one's number in all runs), by bucket."""
    reads, page = [], 0
    for number, run in enumerate(runs):
        own = slice(page, page + len(run.first_keys))
        firsts, lasts = first_buckets[own], last_buckets[own]
        buckets = np.arange(firsts[0], lasts[-1] + 1)
        start, stop = np.searchsorted(lasts, buckets), np.searchsorted(firsts, buckets, "right")
        found = [buckets, np.full_like(buckets, number), start, stop, page + start]
        reads.append(np.column_stack(found)[stop > start])
        page = own.stop
    joined = np.concatenate(reads)
    return joined[np.argsort(joined[:, 0], kind="stable")]
