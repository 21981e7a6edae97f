"""The scheduler that the user has chosen, and what differs when it is a `distributed.Client`."""

import contextvars
import queue
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from typing import Any

import dask.local
import dask.threaded

import pipeline
from pipeline.errors import ClusterError
from pipeline.storage.places import Place

WAIT_SECONDS = 30
PAUSED_SECONDS = 120

_ON_THREADS = contextvars.ContextVar("on_threads", default=False)


@contextmanager
def on_threads() -> Iterator[None]:
    """Ignore any cluster, without changing the configuration that other threads see."""
    token = _ON_THREADS.set(True)
    try:
        yield
    finally:
        _ON_THREADS.reset(token)


def scheduler() -> Callable[..., Any]:
    """Threads by default: the kernels release the GIL, and processes would copy every result."""
    if _ON_THREADS.get():
        return dask.threaded.get if _pool_is_threads() else dask.local.get_sync
    # Asking Dask imports `distributed`, which is slow, and no client can be active if it is not imported yet.
    is_chosen = "distributed" in sys.modules or dask.config.get("scheduler", None)
    return (dask.base.get_scheduler() if is_chosen else None) or dask.threaded.get


def _pool_is_threads() -> bool:
    return isinstance(dask.config.get("pool", None), ThreadPoolExecutor | None)


def client() -> Any:
    owner = getattr(scheduler(), "__self__", None)
    return owner if "distributed" in sys.modules and isinstance(owner, sys.modules["distributed"].Client) else None


def shares_memory() -> bool:
    return (chosen := scheduler()) is dask.local.get_sync or (chosen is dask.threaded.get and _pool_is_threads())


def thread_count() -> int:
    if active := client():
        return sum(wait_for_workers(active).values())
    return dask.config.get("num_workers", None) or dask.system.CPU_COUNT


def wait_for_workers(active: Any) -> dict[str, int]:
    """The threads of each worker. Dask itself would wait for ever for the first."""
    if not (threads := active.nthreads()):
        demand = active.submit(int, pure=False)  # an adaptive cluster starts workers only for tasks
        deadline = time.monotonic() + WAIT_SECONDS
        while not (threads := active.nthreads()):
            if time.monotonic() > deadline:
                advice = "start some or, if they are slow to come, call client.wait_for_workers(1) first"
                raise ClusterError(f"the cluster has had no workers for {WAIT_SECONDS} s: {advice}")
            time.sleep(0.1)
        demand.release()
    return threads


def check_version(ours: str, theirs: str | None, worker: str = "a worker") -> None:
    if theirs != ours:
        has = f"vecpipe {theirs}" if theirs else "no vecpipe"
        raise ClusterError(f"{worker} has {has}, and the client has version {ours}: install the same on both")


def require_visible(*places: Place) -> None:
    """Fail early if there is a cluster and its workers are not fit for the job."""
    if not (active := client()):
        return
    wait_for_workers(active)

    def version() -> str | None:  # nested, so it is sent by value and runs where vecpipe is not installed
        try:
            return __import__("pipeline").__version__
        except (ImportError, AttributeError):
            return None

    # A worker that dies meanwhile is the scheduler's business.
    for worker, theirs in active.run(version, on_error="ignore").items():
        check_version(pipeline.__version__, theirs, f"worker {worker}")
    for worker, problem in active.run(_first_unseen, places, on_error="ignore").items():
        if problem:
            raise unseen_error(f"worker {worker}", problem)


def unseen_error(worker: str, place: str) -> ClusterError:
    rule = "on a cluster the input, the output and any scratch folder must be on storage that all workers share"
    return ClusterError(f"{worker} cannot see {place}: {rule}")


def _first_unseen(places: Sequence[Place]) -> str | None:
    for place in places:
        try:
            if place.entry() is None:
                return str(place)
        except OSError as error:
            return f"{place} ({error.strerror})"
    return None


def submit(client: Any, graph: dict[Any, Any], keys: list[Any], on_done: Callable[[Any], None]) -> list[Any]:
    """Futures for the keys, once all have finished. A failure cancels the rest."""
    import distributed
    from distributed.worker import thread_state

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")  # a user's models, once
        futures = client.get(graph, keys, sync=False)
    finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
    for future in futures:
        future.add_done_callback(finished.put)
    # Called from a task, as by the function of `map_keys`: give up the thread, or the worker could deadlock.
    waiting = distributed.worker_client() if hasattr(thread_state, "execution_state") else nullcontext()
    try:
        with waiting:
            for _ in futures:
                if (future := _next_finished(client, finished)).status in ("error", "cancelled"):
                    future.result()
                on_done(future.key)
    except BaseException:
        client.cancel(futures)
        raise
    return futures


def _next_finished(client: Any, finished: queue.SimpleQueue[Any]) -> Any:
    """Dask pauses a worker that is short of memory, and waits for ever if it has nothing to spill."""
    last_active = time.monotonic()
    while True:
        try:
            return finished.get(timeout=5)
        except queue.Empty:
            wait_for_workers(client)
        states = client.run(_state_of_worker, on_error="ignore").values()
        if "busy" in states or "paused" not in states:
            last_active = time.monotonic()
        elif time.monotonic() - last_active > PAUSED_SECONDS:
            advice = "give the workers more memory, or use a smaller blocksize or smaller models"
            raise ClusterError(f"nothing has run for {PAUSED_SECONDS} s, with a worker paused for memory: {advice}")


def _state_of_worker(dask_worker: Any) -> str:
    return "busy" if dask_worker.state.executing else dask_worker.status.name
