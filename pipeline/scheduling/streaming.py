"""Handing the results of tasks over in order, while the next few are being made."""

import queue
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any, TypeVar

from pipeline.scheduling import cluster, running

Result = TypeVar("Result")

_ITEMS_AHEAD = 4  # at most, however many threads there are, since each holds its results until it is reached
_RESULTS_AHEAD = 12  # of each item
_END = object()


def stream(function: Callable[[Any], Iterator[Result]], items: Sequence[Any]) -> Generator[Result, None, None]:
    """All that `function` yields for each item. On threads, memory is bounded even within an item."""
    ahead = min(cluster.thread_count() + 1, _ITEMS_AHEAD)
    if cluster.shares_memory():
        return _read_ahead([partial(function, item) for item in items], ahead)
    groups = (items[start : start + ahead] for start in range(0, len(items), ahead))
    return _read_ahead([partial(_as_tasks, function, group) for group in groups], 2)


def _as_tasks(function: Callable[[Any], Iterator[Result]], items: Sequence[Any]) -> Iterator[Result]:
    return (result for results in running.run(partial(_listed, function), items, "reading") for result in results)


def _listed(function: Callable[[Any], Iterator[Result]], item: Any) -> list[Result]:
    return list(function(item))


def _read_ahead(producers: list[Callable[[], Iterator[Result]]], ahead: int) -> Generator[Result, None, None]:
    closed = threading.Event()

    def put(results: queue.Queue[Any], result: Any) -> bool:
        """False once nobody will take it. A program may end with an iteration left unfinished."""
        while not closed.is_set() and threading.main_thread().is_alive():
            with suppress(queue.Full):
                results.put(result, timeout=0.05)
                return True
        return False

    def produce(producer: Callable[[], Iterator[Result]], results: queue.Queue[Any]) -> None:
        try:
            all(put(results, result) for result in producer())
        finally:
            put(results, _END)

    def start(producer: Callable[[], Iterator[Result]]) -> tuple[queue.Queue[Any], Future[None]]:
        return (results := queue.Queue[Any](_RESULTS_AHEAD)), pool.submit(produce, producer, results)

    with ThreadPoolExecutor(ahead, "vecpipe-read-ahead") as pool:
        started = map(start, producers)
        try:
            waiting = deque(islice(started, ahead))
            while waiting:
                results, done = waiting.popleft()
                while (result := results.get()) is not _END:
                    yield result
                done.result()
                waiting.extend(islice(started, 1))
        finally:
            closed.set()
