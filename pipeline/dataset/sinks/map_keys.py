"""Running a function on each key's examples."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pipeline import arrays
from pipeline.dataset.grouping.share import Share, shares
from pipeline.dataset.grouping.shuffle import shuffle
from pipeline.dataset.sinks.collect import form_of
from pipeline.dataset.sources.source import Source
from pipeline.errors import MapKeysError
from pipeline.rows.examples import Examples, Form
from pipeline.scheduling import execution
from pipeline.storage import staging
from pipeline.storage.places import Place

_TASKS_PER_THREAD = 8  # the function may take far longer on some keys than their size suggests


@dataclass(frozen=True)
class _Apply:
    function: Callable[[Any, Examples], Any]
    form: Form
    folder: Place

    def __call__(self, share: Share) -> list[tuple[str | None, Any]]:
        results = []
        widths = arrays.numbers(share.keys["width"]).tolist()
        pending = list(zip(share.rows_by_key(self.folder), widths, strict=True))[::-1]
        while pending:
            execution.stop_if_abandoned()
            (key, table), width = pending.pop()
            examples = self.form.examples([table], width)
            del table  # a large key is alone in its bucket, and so is held only once while the function runs
            try:
                results.append((key or None, self.function(key or None, examples)))
            except Exception as error:
                raise MapKeysError(key or None, f"{type(error).__name__}: {error}") from error
        return results


def map_keys(
    source: Source, key: str | None, dtype: np.dtype[Any], function: Callable[[Any, Examples], Any], scratch: Place
) -> dict[Any, Any]:
    execution.require_visible(staging.heartbeat(scratch))
    shuffled = shuffle(source, key, scratch / staging.WORK)
    survey = shuffled.survey
    form = form_of(source, survey, dtype)
    if not shuffled.spills:
        return {} if source.traits.keyed else {None: function(None, form.examples([], survey.width))}
    tasks = _TASKS_PER_THREAD * max(execution.thread_count(), 1)
    cuts = survey.names.take(arrays.to_arrow(np.arange(tasks) * len(survey.names) // tasks))
    work = shares(shuffled.buckets_of_whole_keys(cuts), survey)
    by_bucket = execution.run(_Apply(function, form, shuffled.folder), work, "mapping keys")
    return dict(result for results in by_bucket for result in results)
