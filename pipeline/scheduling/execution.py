"""Running a function over partitions as a Dask bag, on whichever scheduler the user has chosen."""

import contextvars
import sys
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial, wraps
from inspect import isfunction
from typing import Any, TypeVar

import dask
import dask.bag
import dask.local
import dask.threaded
from dask.callbacks import Callback
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Alias, DataNode, Task, TaskRef

import pipeline
from pipeline import progress
from pipeline.errors import InputError
from pipeline.scheduling import cluster
from pipeline.storage.places import Place

Result = TypeVar("Result")
Total = TypeVar("Total")
Check = Callable[[Any], Any] | None

_FEW_ITEMS = 8

_ON_THREADS = contextvars.ContextVar("on_threads", default=False)
_CURRENT_TASK = contextvars.ContextVar("current_task", default=("", 0))  # its run's name, and its item's number
_abandoned_runs: set[str] = set()


@contextmanager
def on_threads() -> Iterator[None]:
    """Ignore any cluster, without changing the configuration that other threads see."""
    token = _ON_THREADS.set(True)
    try:
        yield
    finally:
        _ON_THREADS.reset(token)


def _scheduler() -> Callable[..., Any]:
    # Bags default to processes, which copy every result; the kernels release the GIL, so threads do better.
    # Asking Dask imports `distributed`, which is slow, and no client can be active if it is not imported yet.
    is_chosen = not _ON_THREADS.get() and ("distributed" in sys.modules or dask.config.get("scheduler", None))
    return (dask.base.get_scheduler() if is_chosen else None) or dask.threaded.get


def _client() -> Any:
    owner = getattr(_scheduler(), "__self__", None)
    return owner if "distributed" in sys.modules and isinstance(owner, sys.modules["distributed"].Client) else None


def shares_memory() -> bool:
    pool = None if _ON_THREADS.get() else dask.config.get("pool", None)
    return _scheduler() in (dask.threaded.get, dask.local.get_sync) and isinstance(pool, ThreadPoolExecutor | None)


def thread_count() -> int:
    client = _client()
    return sum(client.nthreads().values()) if client else dask.config.get("num_workers", None) or dask.system.CPU_COUNT


def require_visible(*places: Place) -> None:
    """Fail early if there is a cluster and its workers are not fit for the job."""
    if client := _client():
        cluster.check_workers(client, places)


def stop_if_abandoned() -> None:
    """Threads cannot be interrupted, so long tasks call this between steps."""
    if _CURRENT_TASK.get()[0] in _abandoned_runs:
        raise CancelledError


class _ThreadedItem(dask.bag.Item):
    __dask_scheduler__ = staticmethod(dask.threaded.get)


class _ThreadedBag(dask.bag.Bag):
    """Dask's bags default to processes, which copy every block and which a script without a main guard cannot use."""

    __dask_scheduler__ = staticmethod(dask.threaded.get)

    def take(self, k: int, npartitions: int = 1, compute: bool = True, warn: bool = True) -> Any:
        taken = _threaded(dask.bag.Bag.take)(self, k, npartitions, False, warn)
        return tuple(taken.compute()) if compute else taken


def _threaded(method: Callable[..., Any]) -> Callable[..., Any]:
    """Many of Dask's methods give a plain Bag or Item, whatever they are called on."""

    @wraps(method)
    def call(*arguments: Any, **options: Any) -> Any:
        result = method(*arguments, **options)
        if kind := {dask.bag.Bag: _ThreadedBag, dask.bag.Item: _ThreadedItem}.get(type(result)):
            result.__class__ = kind
        return result

    return call


for _kind in (_ThreadedBag, _ThreadedItem):
    for _name, _method in vars(_kind.__mro__[1]).items():
        if isfunction(_method) and not _name.startswith("_") and _name not in vars(_kind):
            setattr(_kind, _name, _threaded(_method))


@dataclass(frozen=True)
class _Step:
    """One run's function, with what every task does around it."""

    function: Callable[[Any], Any]
    run: str
    version: str

    def __call__(self, number: int, item: Any) -> Any:
        cluster.check_version(self.version, pipeline.__version__)
        token = _CURRENT_TASK.set((self.run, number))
        try:
            return self.function(item)
        except InputError as error:
            error.__dict__["task"] = number
            raise
        finally:
            _CURRENT_TASK.reset(token)


def bag_of(function: Callable[[Any], list[Any]], items: Sequence[Any], stage: str) -> dask.bag.Bag:
    """A lazy bag whose partition i holds the list `function(items[i])`. An item may be a Delayed or a Future."""
    name = f"{stage.replace(' ', '-')}-{uuid.uuid4().hex}"  # new each time: a repeated write must really run
    step = _Step(function, name, pipeline.__version__)
    graph: dict[Any, Any] = {}
    for source in {id(item.dask): item.dask for item in items if isinstance(item, Delayed)}.values():
        graph |= source
    for number, item in enumerate(items):
        reference = TaskRef(item.key) if isinstance(item, Delayed) else item
        argument = reference if isinstance(reference, TaskRef) else DataNode(None, item)
        graph[name, number] = Task((name, number), step, number, argument)
    return _ThreadedBag(graph, name, len(items))


def delayed(function: Callable[[Any], Any], items: Sequence[Any], stage: str) -> list[Delayed]:
    """`function` of each item, not yet computed."""
    bag = bag_of(function, items, stage)
    graph = HighLevelGraph.from_collections(bag.name, dict(bag.dask))
    return [Delayed(key, graph, layer=bag.name) for key in bag.__dask_keys__()]


def array_of(chunks: Sequence[Delayed], rows: Sequence[int], meta: Any) -> Any:
    """A Dask array of chunks from one call of `delayed`, stacked by rows. `meta` is such a chunk with no rows."""
    import dask.array

    name = f"array-{uuid.uuid4().hex}"
    keys = [(name, number, *[0] * (meta.ndim - 1)) for number in range(len(chunks))]
    graph = dict(chunks[0].dask) | {key: Alias(key, chunk.key) for key, chunk in zip(keys, chunks, strict=True)}
    return dask.array.Array(graph, name, (tuple(rows), *((size,) for size in meta.shape[1:])), meta=meta)


def run(function: Callable[[Any], Result], items: Sequence[Any], stage: str, check: Check = None) -> list[Result]:
    """`function` of each item, in order.

    Of several faults in the input, the first is raised, whichever task happened to fail first. To find it, `check`
    is called on the earlier items: it must raise as `function` does, but write nothing.
    """
    if not items:
        return []
    bag = bag_of(partial(_listed, function), items, stage)
    with _earliest_fault(check or function, items, bag.name):
        return [result for (result,) in _compute(bag.dask, bag.__dask_keys__(), stage)]


def run_numbered(
    function: Callable[[int, Any], Result], items: Sequence[Any], stage: str, check: Check = None
) -> list[Result]:
    """Like `run`, but `function` gets the item's number first. It may write, so it is never run as a check."""
    return run(partial(_with_number, function), items, stage, check or type)


def run_and_fold(
    function: Callable[[Any], tuple[Result, Any]],
    items: Sequence[Any],
    merge: Callable[[list[Total]], Total],
    stage: str,
    check: Check = None,
) -> tuple[list[Result], Total]:
    """The first thing that `function` gives for each item, and a tree reduction, in order, of the second."""
    pairs = bag_of(partial(_listed, function), items, stage)
    with _earliest_fault(check or function, items, pairs.name):
        if len(items) <= _FEW_ITEMS and shares_memory():  # the root of the tree alone
            done = [pair for (pair,) in _compute(pairs.dask, pairs.__dask_keys__(), stage)]
            return [result for result, _ in done], merge([total for _, total in done])
        results, total = pairs.pluck(0), pairs.reduction(_second, partial(_merged, merge), split_every=4)
        *parts, folded = _compute({**results.dask, **total.dask}, [*results.__dask_keys__(), total.key], stage)
    return [result for (result,) in parts], folded


def keep(function: Callable[[Any], Any], items: Sequence[Any], stage: str) -> list[Any]:
    """Like `run`, but on a cluster the results stay with the workers, as Futures that can be items again."""
    client = _client()
    if not client:
        return run(function, items, stage)
    bag = bag_of(function, items, stage)
    with _earliest_fault(function, items, bag.name):
        return _submit(client, bag.dask, bag.__dask_keys__(), stage)


def _with_number(function: Callable[[int, Any], Result], item: Any) -> Result:
    return function(_CURRENT_TASK.get()[1], item)


def _listed(function: Callable[[Any], Result], item: Any) -> list[Result]:
    return [function(item)]


def _second(partition: Iterable[tuple[Any, Total]]) -> Total:
    ((_, total),) = partition
    return total


def _merged(merge: Callable[[list[Total]], Total], totals: Iterable[Total]) -> Total:
    return merge(list(totals))


def _compute(graph: Any, keys: list[Any], stage: str) -> list[Any]:
    if client := _client():
        return client.gather(_submit(client, graph, keys, stage))
    with ExitStack() as stack:
        if progress.listener.wants_steps:
            wanted = set(keys)
            progress.listener.begin(stage, len(keys))
            stack.enter_context(Callback(posttask=lambda key, *_: progress.listener.step() if key in wanted else None))
        scheduler = _scheduler()
        if scheduler is dask.threaded.get and (_ON_THREADS.get() or not dask.config.get("pool", None)):
            # With a second task queued for each thread, none idles while the scheduling thread waits for a core.
            pool = ThreadPoolExecutor(threads := thread_count(), "vecpipe")
            stack.callback(pool.shutdown, wait=False, cancel_futures=True)
            options = {"pack_exception": dask.threaded.pack_exception, "chunksize": 1}
            scheduler = partial(dask.local.get_async, pool.submit, 2 * threads, **options)
        return list(scheduler(dict(graph), keys))


def _submit(client: Any, graph: Any, keys: list[Any], stage: str) -> list[Any]:
    progress.listener.begin(stage, len(keys))
    return cluster.submit(client, dict(graph), keys, progress.listener.step)


@contextmanager
def _earliest_fault(function: Callable[[Any], Any], items: Sequence[Any], name: str) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        _abandoned_runs.add(name)
        earlier = items[: error.__dict__.pop("task", 0)] if isinstance(error, InputError) else []
        faults = run(partial(_fault_in, function), earlier, "checking earlier input")
        if first := next(filter(None, faults), None):
            raise first from None
        raise


def _fault_in(function: Callable[[Any], Any], item: Any) -> InputError | None:
    try:
        function(item)
    except InputError as error:
        return error
    return None
