"""The steps that both writers share: stage, group by key, write each bucket, publish."""

from collections.abc import Callable
from typing import NamedTuple

from pipeline.dataset.grouping.share import Share, shares
from pipeline.dataset.grouping.shuffle import shuffle
from pipeline.dataset.sources.source import Source
from pipeline.errors import OptionError
from pipeline.rows.survey import Survey
from pipeline.scheduling import execution
from pipeline.storage import staging
from pipeline.storage.places import Place
from pipeline.storage.publish import Staging, publish


class Written(NamedTuple):
    """What a write did."""

    path: str
    rows: int
    keys: int
    bytes: int
    skipped_lines: int
    dropped_values: int


def write(
    source: Source,
    key: str | None,
    target: Place,
    overwrite: bool,
    write_shares: Callable[[Staging, Survey, list[Share]], int],
) -> Written:
    """`write_shares` writes all files, and gives their size."""
    if source.rejects_place and str(source.rejects_place).startswith(f"{target.resolve()}/"):
        raise OptionError("the rejects file must be outside the output folder, where readers would take it for data")
    with publish(target, source.inputs, overwrite) as staged:
        execution.require_visible(staging.mark(staged.root))
        shuffled = shuffle(source, key, staged.work)
        survey = shuffled.survey
        size = write_shares(staged, survey, shares(shuffled.buckets(), survey))
    keys = survey.keys.num_rows if source.traits.keyed else 0
    return Written(str(target), survey.total("rows"), keys, size, survey.counters.skipped, survey.counters.dropped)
