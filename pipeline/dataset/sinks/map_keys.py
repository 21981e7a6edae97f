"""Running a function on each key's examples."""

from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from typing import Any

from pipeline.dataset.grouping.buckets import Bucket, group_by_key
from pipeline.dataset.plan import Plan
from pipeline.errors import MapKeysError
from pipeline.rows.examples import Converter, Examples
from pipeline.scheduling import running
from pipeline.storage.places import Place

Function = Callable[[Any, Examples], Any]


def map_keys(plan: Plan, function: Function, scratch: AbstractContextManager[Place]) -> dict[Any, Any]:
    with ExitStack() as stack:
        buckets, found = group_by_key(plan, lambda: stack.enter_context(scratch), whole_keys=True)
        converter = plan.converter(found)
        if not buckets:
            return {} if "key" in found.schema.names else {None: function(None, converter.examples([], found.width))}
        by_bucket = running.run_numbered(partial(_apply, function, converter), buckets, "mapping keys")
    return dict(result for results in by_bucket for result in results)


def _apply(function: Function, converter: Converter, number: int, bucket: Bucket) -> list[tuple[str | None, Any]]:
    results = []
    pending = bucket.by_key()[::-1]
    while pending:
        running.stop_if_abandoned()
        key, width, table = pending.pop()
        examples = converter.examples([table], width)
        del table  # a large key is alone in its bucket, and so is held only once while the function runs
        try:
            results.append((key or None, function(key or None, examples)))
        except Exception as error:
            raise MapKeysError(key or None, f"{type(error).__name__}: {error}") from error
    return results
