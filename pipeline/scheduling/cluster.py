"""What differs when the scheduler is a `distributed.Client`."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import pipeline
from pipeline.errors import ClusterError
from pipeline.storage.places import Place


def check_version(ours: str, theirs: str | None, worker: str = "a worker") -> None:
    if theirs != ours:
        has = f"vecpipe {theirs}" if theirs else "no vecpipe"
        raise ClusterError(f"{worker} has {has}, and the client has version {ours}: install the same on both")


def check_workers(client: Any, places: Sequence[Place]) -> None:
    def version() -> str | None:  # nested, so it is sent by value and runs where vecpipe is not installed
        try:
            return __import__("pipeline").__version__
        except (ImportError, AttributeError):
            return None

    # A worker that dies meanwhile is the scheduler's business.
    for worker, theirs in client.run(version, on_error="ignore").items():
        check_version(pipeline.__version__, theirs, f"worker {worker}")
    for worker, problem in client.run(_first_unseen, places, on_error="ignore").items():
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


def submit(client: Any, graph: dict[Any, Any], keys: list[Any], on_step: Callable[[], None]) -> list[Any]:
    """Futures for the keys, once all have finished. A failure cancels the rest."""
    import distributed
    from distributed.worker import thread_state

    futures = client.get(graph, keys, sync=False)
    # Called from a task, as by the function of `map_keys`: give up the thread, or the worker could deadlock.
    waiting = distributed.worker_client() if hasattr(thread_state, "execution_state") else nullcontext()
    try:
        with waiting:
            for future in distributed.as_completed(futures):
                if future.status in ("error", "cancelled"):
                    future.result()
                on_step()
    except BaseException:
        client.cancel(futures)
        raise
    return futures
