"""The steps that both writers share: stage, group by key, write each bucket, publish."""

from collections.abc import Callable
from typing import NamedTuple

from pipeline.dataset.grouping.share import Share, shares
from pipeline.dataset.grouping.shuffle import shuffle
from pipeline.dataset.sources.source import Source
from pipeline.errors import OptionError
from pipeline.rows.survey import Survey
from pipeline.scheduling.writing import Output, output_at
from pipeline.storage.places import Place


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
    write_shares: Callable[[Output, Survey, list[Share]], None],
) -> Written:
    """`write_shares` writes all files."""
    if source.rejects_place and str(source.rejects_place).startswith(f"{target.resolve()}/"):
        raise OptionError("the rejects file must be outside the output folder, where readers would take it for data")
    with output_at(target, overwrite, source.roots, source.files(key)) as output:
        shuffled = shuffle(source, key, output.staged.work)
        survey = shuffled.survey
        write_shares(output, survey, shares(shuffled.buckets(), survey))
    keys = survey.keys.num_rows if source.traits.keyed else 0
    return Written(
        str(target), survey.total("rows"), keys, output.size, survey.counters.skipped, survey.counters.dropped
    )
