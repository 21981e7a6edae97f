"""What surrounds every command: the scheduler, and turning failures into a message and an exit status."""

import atexit
import gc
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import click

from pipeline import progress
from pipeline.errors import ClusterError, OptionError, UnknownKeyError, printable


class Group(click.Group):
    def invoke(self, context: click.Context) -> Any:
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))  # so that staging is cleared
        # Collecting garbage among the imported modules, as they load and again at exit, is a third of a short run.
        gc.disable()  # until the work starts
        atexit.register(gc.freeze)
        try:
            return super().invoke(context)
        except KeyboardInterrupt:
            _fail("interrupted", 130)
        except OptionError as error:
            raise click.UsageError(printable(as_flags(str(error)))) from None
        except BrokenPipeError:
            raise
        except OSError as error:
            _fail(f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error), 1)
        except MemoryError:
            _fail("out of memory", 1)
        except (ValueError, UnknownKeyError, ClusterError, ImportError) as error:
            _fail(as_flags(str(error)), 1)


def _fail(message: str, status: int) -> NoReturn:
    click.echo(f"vecpipe: {printable(message)}", err=True)
    if status == 130:  # do not wait for tasks that are still running
        os._exit(status)
    sys.exit(status)


def as_flags(message: str) -> str:
    """The library's advice names keyword arguments; add the flags that a user of the command needs."""
    advice = {
        'labels="multi"': "--labels multi",
        'labels="text"': "--labels text",
        'labels="none"': "--labels none",
        "weights=True": "--weights",
        "use index_base=0": "--index-base 0",
        'extra_features="drop"': "--extra-features drop",
        "comment_lines=True": "--comment-lines",
        "comment_lines=False": "--no-comment-lines",
        'repeated="sum"': "--repeated sum",
        "hash_features=N": "--hash-features N",
        "bare_indices=True": "--bare-indices",
        'key_sep="\\t"': "--key-sep tab",
        "key_sep=False": "--key-sep none",
        "key_sep=...": "--key-sep",
        'on_error="skip"': "--on-error skip",
        "keyed=True": "--layout flat",
        **{f"with {role}=...": f"--{role}-column" for role in ("features", "label", "key", "weight")},
    }
    flags = [flag for keyword, flag in advice.items() if keyword in message]
    return f"{message} (here: {', '.join(flags)})" if flags else message


@contextmanager
def scheduler(address: str | None, workers: int | None) -> Iterator[None]:
    import dask

    gc.freeze()
    gc.set_threshold(50_000)
    gc.enable()
    if address is None:
        with dask.config.set({"num_workers": workers} if workers else {}):
            yield
        return
    import distributed

    from pipeline.scheduling import cluster

    with distributed.Client(address, timeout=10) as client:
        progress.listener.notice(f"dashboard: {client.dashboard_link}")
        try:
            client.wait_for_workers(workers or 1, timeout=cluster.WAIT_SECONDS)
        except TimeoutError as error:
            raise ClusterError(f"the cluster has too few workers: {error}") from None
        try:
            yield
        except (distributed.KilledWorker, distributed.CancelledError) as error:
            raise ClusterError(f"the cluster could not finish: {error}") from None
