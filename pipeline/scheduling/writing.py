"""The staged writer that datasets and grids share: tasks write parts, and the parts are published together."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import dask

from pipeline.scheduling import cluster, running
from pipeline.storage import parquet
from pipeline.storage.files import File
from pipeline.storage.listing import Root
from pipeline.storage.outputs import Part
from pipeline.storage.places import PathLike, Place, StorageOptions, locate
from pipeline.storage.publishing import staging, targets
from pipeline.storage.publishing.publish import Staging, publish


@dataclass(frozen=True)
class Output:
    """An output that is being written."""

    target: Place
    staged: Staging
    parts: list[Part]

    def write(
        self, function: Callable[[int, Any], list[Part]], items: Sequence[Any], check: running.Check = None
    ) -> None:
        """Run `function` on each item, with its number. `check` reads an item as that does, but writes nothing."""
        for parts in running.run_numbered(function, items, "writing", check):
            self.parts.extend(parts)

    @property
    def size(self) -> int:
        return sum(part.size for part in self.parts)


@contextmanager
def output_at(
    target: Place, overwrite: bool, roots: Iterable[Root] = (), files: Iterable[File] = ()
) -> Iterator[Output]:
    """Publish what is written in the block, if it ends well. `roots` and `files` are the input."""
    resolved = target.resolve()
    targets.check_apart(resolved, roots, files)
    with publish(resolved, overwrite) as (staged, parts):
        cluster.require_visible(staging.heartbeat(staged.root))
        yield Output(target, staged, parts)
        if parts[0].name.endswith(parquet.SUFFIX):
            smallest = staged.place(min(parts, key=lambda part: part.size).name)
            running.run(partial(parquet.seal, [part.checksum for part in parts]), [smallest], "sealing")


def create_scratch(path: PathLike | None, storage_options: StorageOptions) -> Place:
    """A folder for temporary data, inside `path`, or else Dask's `temporary-directory`, or else the system's."""
    parent = locate(path or dask.config.get("temporary-directory", None) or tempfile.gettempdir(), storage_options)
    return staging.create_scratch(parent, private=path is None)  # the default parent is open to every user


@contextmanager
def scratch(path: PathLike | None, storage_options: StorageOptions) -> Iterator[Place]:
    folder = create_scratch(path, storage_options)
    try:
        cluster.require_visible(staging.heartbeat(folder))
        yield folder
    finally:
        staging.discard(folder)
