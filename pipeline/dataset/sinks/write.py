"""What both writers share: group by key, write each bucket, publish."""

from collections.abc import Callable
from typing import NamedTuple

from pipeline.dataset.grouping.buckets import Bucket, group_by_key
from pipeline.dataset.plan import Plan
from pipeline.errors import OptionError
from pipeline.rows.statistics import Statistics
from pipeline.scheduling.writing import Output, output_at
from pipeline.storage.places import Place

WriteBuckets = Callable[[Plan, Output, Statistics, list[Bucket]], None]


class Written(NamedTuple):
    """What a write did."""

    path: str
    rows: int
    keys: int
    bytes: int
    skipped_lines: int
    dropped_values: int


def write(plan: Plan, target: Place, overwrite: bool, write_buckets: WriteBuckets) -> Written:
    if plan.source.rejects and plan.source.rejects.names_below(target.resolve()) is not None:
        raise OptionError("the rejects file must be outside the output folder, where readers would take it for data")
    with output_at(target, overwrite, plan.source.roots, plan.source.files(plan.keys)) as output:
        buckets, found = group_by_key(plan, lambda: output.staged.work, whole_keys=False)
        write_buckets(plan, output, found, buckets)
    keys = found.keys.num_rows if "key" in found.schema.names else 0
    return Written(str(target), found.total("rows"), keys, output.size, found.counters.skipped, found.counters.dropped)
