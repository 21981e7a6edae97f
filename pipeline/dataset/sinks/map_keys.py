"""Running a function on each key's examples."""

import pickle
import traceback
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

from pipeline.dataset.grouping.buckets import Bucket, group_by_key
from pipeline.dataset.plan import Plan
from pipeline.dataset.sinks.collect import collect
from pipeline.errors import MapKeysError, warn_at_caller
from pipeline.rows.examples import Converter, Examples
from pipeline.rows.matrices import RowSlicer
from pipeline.scheduling import cluster, running
from pipeline.storage.places import Place

Function = Callable[[Any, Examples], Any]
_Call = Callable[[Any, Examples], tuple[str | None, Any, Exception | None]]


class Results(dict[Any, Any]):
    """What the function returned for each key. `errors` has the exception of each key on which it failed."""

    errors: dict[Any, Exception]


def map_keys(
    function: Function, collects: bool, scratch: Callable[[], AbstractContextManager[Place | None]], plan: Plan
) -> Results:
    call = partial(_call, function, collects, not cluster.shares_memory())
    if cluster.shares_memory() and plan.keeps_keys and not plan.metadata.keyed:  # one group, which all threads can read
        outcomes = [call(None, collect(plan))]
    else:
        outcomes = _of_buckets(call, scratch, plan)
    results = Results((key, result) for key, result, error in outcomes if error is None)
    results.errors = {key: error for key, _, error in outcomes if error is not None}
    for key, error in list(results.errors.items())[:1]:
        first = f"the first is {key!r}, with {type(error).__name__}: {error}"
        warn_at_caller(
            f"the function failed on {len(results.errors):,} of {len(outcomes):,} keys (see .errors); {first}"
        )
    return results


def _of_buckets(call: _Call, scratch: Callable[[], AbstractContextManager[Place | None]], plan: Plan) -> list[Any]:
    with ExitStack() as stack:
        buckets, found = group_by_key(plan, lambda: stack.enter_context(scratch()), whole_keys=True)
        items, counts = [bucket.as_item() for bucket in buckets], [len(bucket.keys) for bucket in buckets]
        by_bucket = running.run_numbered(partial(_apply, call, plan.converter(found)), items, "keys", weights=counts)
    outcomes = [outcome for own in by_bucket for outcome in own]
    return outcomes if outcomes or "key" in found.schema.names else [call(None, plan.converter(found).examples([]))]


def _apply(call: _Call, converter: Converter, number: int, bucket: Bucket) -> list[Any]:
    return [call(key or None, examples) for key, examples in _examples(converter, bucket)]


def _examples(converter: Converter, bucket: Bucket) -> Iterator[tuple[str, Examples]]:
    (table, keys, offsets), widths = bucket.read()
    if len(keys) == 1:  # a large key is alone in its bucket, and is held only once while the function runs
        examples = replace(converter, width=int(widths[0])).examples([table])
        del table
        yield keys[0].as_py(), examples
    elif len(keys):
        rows, rest = RowSlicer(table, converter.dtype), table.drop_columns(["indices", "values"])
        for key, width, (start, stop) in zip(
            keys.to_pylist(), widths.tolist(), pairwise(offsets.tolist()), strict=True
        ):
            running.stop_if_abandoned()
            yield key, converter.wrap(rest.slice(start, stop - start), stop - start, X=rows.matrix(start, stop, width))


def _call(
    function: Function, collects: bool, travels: bool, key: str | None, examples: Examples
) -> tuple[str | None, Any, Exception | None]:
    try:
        return key, function(key, examples), None
    except Exception as error:
        if not collects:
            raise MapKeysError(key, f"{type(error).__name__}: {error}") from error
        return key, None, _kept(error, travels)


def _kept(error: Exception, travels: bool) -> Exception:
    """The error with its traceback as a note, since the frames would keep each failed key's rows in memory."""
    note = "".join(traceback.format_tb(error.__traceback__)[1:]).rstrip()
    error.__traceback__ = error.__context__ = error.__cause__ = None
    if travels:
        try:
            pickle.loads(pickle.dumps(error))
        except Exception:
            error = RuntimeError(f"{type(error).__name__}: {error}")
    error.add_note(note)
    return error
