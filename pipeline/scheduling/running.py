"""Running a function over partitions now, on whichever scheduler the user has chosen."""

import contextvars
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import dask
from dask.callbacks import Callback

import pipeline
from pipeline import progress
from pipeline.errors import InputError
from pipeline.scheduling import cluster
from pipeline.scheduling.graphs import bag_of

Result = TypeVar("Result")
Total = TypeVar("Total")
Check = Callable[[Any], Any] | None

_FAN_IN = 8
_CURRENT_RUN = contextvars.ContextVar("current_run", default="")
_abandoned_runs: set[str] = set()


def stop_if_abandoned() -> None:
    """Threads cannot be interrupted, so long tasks call this between blocks."""
    if _CURRENT_RUN.get() in _abandoned_runs:
        raise CancelledError


def run(function: Callable[[Any], Result], items: Sequence[Any], stage: str, check: Check = None) -> list[Result]:
    """`function` of each item, in order.

    Of several faults in the input, the first is raised, whichever task happened to fail first. To find it, `check`
    is called on the earlier items: it must raise as `function` does, but write nothing. By default it is `function`.
    """
    return run_numbered(partial(_unnumbered, function), items, stage, check or function)


def run_numbered(
    function: Callable[[int, Any], Result],
    items: Sequence[Any],
    stage: str,
    check: Check = None,
    weights: Sequence[int] = (),
) -> list[Result]:
    """Like `run`, but `function` gets the item's number first, and is never used as the check.

    Progress is counted in items, or in their `weights`.
    """
    if not items:
        return []
    if len(items) == 1 and not _shows_progress() and not dask.is_dask_collection(items[0]) and cluster.shares_memory():
        return [function(0, items[0])]  # a graph takes longer to run than a small file takes to read
    with _tasks(function, items, stage, check) as bag:
        return [result for (result,) in _compute(bag.dask, bag.__dask_keys__(), stage, weights)]


def run_and_fold(
    function: Callable[[int, Any], tuple[Result, Any]],
    items: Sequence[Any],
    merge: Callable[[list[Total]], Total],
    stage: str,
    check: Check = None,
    keep: bool = False,
) -> tuple[list[Result], Total]:
    """Like `run_numbered`, for a function that gives a pair. The second of each is merged up a tree, in order.

    With `keep`, a cluster's results stay with its workers, as Futures that can be items again.
    """
    if len(items) <= _FAN_IN and cluster.shares_memory():  # the root of the tree alone
        done = run_numbered(function, items, stage, check)
        return [result for result, _ in done], merge([total for _, total in done])
    with _tasks(function, items, stage, check) as pairs:
        results = pairs.map_partitions(partial(_of_pair, 0))
        total = pairs.reduction(partial(_of_pair, 1), partial(_merged, merge), split_every=_FAN_IN)
        graph, keys = {**results.dask, **total.dask}, [*results.__dask_keys__(), total.key]
        if keep and (client := cluster.client()):
            *futures, merged = cluster.submit(client, graph, keys, _progress(stage, keys[:-1]))
            return futures, merged.result()
        *firsts, merged = _compute(graph, keys, stage, [1] * len(items))
    return firsts, merged


@dataclass(frozen=True)
class _Call:
    """One run's function, with what every task does around it."""

    function: Callable[[int, Any], Any]
    run: str
    version: str

    def __call__(self, number: int, item: Any) -> Any:
        cluster.check_version(self.version, pipeline.__version__)
        token = _CURRENT_RUN.set(self.run)
        try:
            return [self.function(number, item)]
        except InputError as error:
            error.__dict__["task"] = number
            raise
        finally:
            _CURRENT_RUN.reset(token)


@contextmanager
def _tasks(function: Callable[[int, Any], Any], items: Sequence[Any], stage: str, check: Check) -> Iterator[Any]:
    """A bag to compute in the block. If that fails, the other tasks stop and the earliest fault is raised."""
    call = _Call(function, uuid.uuid4().hex, pipeline.__version__)
    try:
        yield bag_of(call, items, stage, numbered=True)
    except BaseException as error:
        _abandoned_runs.add(call.run)
        earlier = items[: error.__dict__.pop("task", 0)] if isinstance(error, InputError) else []
        faults = run(partial(_fault_in, check), earlier, "checking earlier input") if check and earlier else []
        if first := next(filter(None, faults), None):
            raise first from None
        raise


def _compute(graph: Any, keys: list[Any], stage: str, weights: Sequence[int]) -> list[Any]:
    on_done = _progress(stage, keys, weights)
    if client := cluster.client():
        return client.gather(cluster.submit(client, dict(graph), keys, on_done))
    with Callback(posttask=lambda key, *_: on_done(key)) if _shows_progress() else nullcontext():
        return list(cluster.scheduler()(dict(graph), keys))


def _shows_progress() -> bool:
    return progress.listener.wants_steps and not _CURRENT_RUN.get()  # not of work that a user's function starts


def _progress(stage: str, keys: list[Any], weights: Sequence[int] = ()) -> Callable[[Any], None]:
    """Begin a stage, and give what to call with each key that is done."""
    if not _shows_progress():
        return lambda key: None
    listener, steps = progress.listener, dict(zip(keys, weights or [1] * len(keys), strict=False))
    listener.begin(stage, sum(steps.values()))
    return lambda key: listener.step(steps.get(key, 0))


def _unnumbered(function: Callable[[Any], Result], number: int, item: Any) -> Result:
    return function(item)


def _of_pair(which: int, partition: Iterable[tuple[Any, Any]]) -> Any:
    return next(iter(partition))[which]


def _merged(merge: Callable[[list[Total]], Total], totals: Iterable[Total]) -> Total:
    return merge(list(totals))


def _fault_in(check: Callable[[Any], Any], item: Any) -> InputError | None:
    try:
        check(item)
    except InputError as error:
        return error
    return None
