"""The scheduler that the user has chosen, and what differs when it is a `distributed.Client`."""

import contextvars
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from typing import Any

import dask.local
import dask.threaded

import pipeline
from pipeline import progress
from pipeline.errors import ClusterError
from pipeline.storage.places import Place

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
        return max(sum(active.nthreads().values()), 1)
    return dask.config.get("num_workers", None) or dask.system.CPU_COUNT


def check_version(ours: str, theirs: str | None, worker: str = "a worker") -> None:
    if theirs != ours:
        has = f"vecpipe {theirs}" if theirs else "no vecpipe"
        raise ClusterError(f"{worker} has {has}, and the client has version {ours}: install the same on both")


def require_visible(*places: Place) -> None:
    """Fail early if there is a cluster and its workers are not fit for the job."""
    if not (active := client()):
        return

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


def submit(client: Any, graph: dict[Any, Any], keys: list[Any], stage: str) -> list[Any]:
    """Futures for the keys, once all have finished. A failure cancels the rest."""
    import distributed
    from distributed.worker import thread_state

    progress.listener.begin(stage, len(keys))
    futures = client.get(graph, keys, sync=False)
    # Called from a task, as by the function of `map_keys`: give up the thread, or the worker could deadlock.
    waiting = distributed.worker_client() if hasattr(thread_state, "execution_state") else nullcontext()
    try:
        with waiting:
            for future in distributed.as_completed(futures):
                if future.status in ("error", "cancelled"):
                    future.result()
                progress.listener.step()
    except BaseException:
        client.cancel(futures)
        raise
    return futures
