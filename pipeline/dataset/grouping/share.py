"""A bucket, with what its task must know of the whole."""

from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

import pyarrow as pa

from pipeline import arrays
from pipeline.dataset.grouping import spill
from pipeline.dataset.grouping.spill import Bucket, SortedRows
from pipeline.rows.survey import Survey
from pipeline.storage.places import Place


@dataclass(frozen=True)
class Share:
    bucket: Bucket
    number: int
    count: int  # of buckets
    keys: pa.Table  # the key and width of each key that has rows here
    pieces: dict[str, tuple[int, int]]  # for a key that is cut into several buckets: which piece this is, of how many

    def read(self, folder: Place) -> SortedRows:
        rows = spill.read(self.bucket, folder)
        if not rows.keys.equals(arrays.whole(self.keys["key"])):
            raise OSError("the rows read back are not those that were written: did the input change?")
        return rows

    def rows_by_key(self, folder: Place) -> list[tuple[str, pa.Table]]:
        table, keys, ends = self.read(folder)
        return [(key, table[a:b]) for key, (a, b) in zip(keys.to_pylist(), pairwise(ends.tolist()), strict=True)]


def shares(buckets: list[Bucket], survey: Survey) -> list[Share]:
    names, widths = survey.names, survey.keys.select(["key", "width"])
    cuts_inside = Counter(bucket.start.key for bucket in buckets if bucket.start and bucket.start.page)
    seen: Counter[str] = Counter()
    result = []
    for number, bucket in enumerate(buckets):
        start, stop = bucket.start, bucket.stop
        first = arrays.search(names, start.key)[0] if start else 0
        last = arrays.search(names, stop.key)[0] + bool(stop.page) if stop else len(names)
        split = {cut.key for cut in (start, stop) if cut and cut.page}
        pieces = {key: (seen[key], cuts_inside[key] + 1) for key in split}
        seen.update(split)
        # A copy, since pickling a slice would send every key to every task.
        own = pa.table({name: pa.concat_arrays(widths[name][first:last].chunks) for name in widths.column_names})
        result.append(Share(bucket, number, len(buckets), own, pieces))
    return result
