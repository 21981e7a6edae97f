"""Lazy Dask collections with a task for each partition."""

import operator
import uuid
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, List, Task, TaskRef
from dask.tokenize import tokenize

from pipeline.scheduling import cluster
from pipeline.scheduling.shipping import Shipped

if TYPE_CHECKING:
    from dask.bag import Bag


class Gathered(NamedTuple):
    """An item that is built from pieces of what workers hold. Each piece is cut out by a task beside its Future."""

    build: Callable[[list[Any]], Any]
    pieces: Sequence[tuple[Callable[[Any], Any], Any]]


def bag_of(
    function: Callable[..., list[Any]], items: Sequence[Any], name: str, token: Any = None, numbered: bool = False
) -> "Bag":
    """A bag whose partition i is the list `function(items[i])`, or if `numbered`, `function(i, items[i])`.

    An item may be a Delayed, a Future or Gathered. Bags with one `token` share their tasks. With none, the tasks are
    new, as those of a repeated write must be.
    """
    from pipeline.scheduling.bags import ThreadedBag  # slow to import, and a job of one task needs no graph

    name = f"{name.replace(' ', '-')}-{uuid.uuid4().hex if token is None else tokenize(token)}"
    graph = dict(HighLevelGraph.merge(*(item.dask for item in items if isinstance(item, Delayed))))
    call: Any = function
    if cluster.client() and (call := Shipped.of(function)).is_large:  # a task's own arguments travel with each task
        graph[f"{name}-function"], call = DataNode(f"{name}-function", call), TaskRef(f"{name}-function")
    for number, item in enumerate(items):
        if isinstance(item, Gathered):
            pieces = [Task((f"{name}-piece", number, n), cut, future) for n, (cut, future) in enumerate(item.pieces)]
            graph |= {piece.key: piece for piece in pieces}
            argument = Task(None, item.build, List(*(piece.ref() for piece in pieces)))
        else:
            argument = (
                TaskRef(item.key)
                if isinstance(item, Delayed)
                else item
                if isinstance(item, TaskRef)
                else DataNode(None, item)
            )
        graph[name, number] = Task((name, number), operator.call, call, *[number] * numbered, argument)
    return ThreadedBag(graph, name, len(items))


def array_of(bag: "Bag", function: Callable[[list[Any]], Any], rows: Sequence[int], meta: Any, name: str) -> Any:
    """A Dask array with the chunk `function(partition)` for each of the bag's partitions that has rows.

    `meta` is such a chunk with no rows. `name` must tell this function from others that are used on the same bag.
    """
    import dask.array

    name = f"{name}-{tokenize(bag.name, meta.shape, meta.dtype)}"
    filled = [number for number, count in enumerate(rows) if count] or [0]
    # With the function as a second input, Dask does not fuse a chunk's task with the bag's, which stays shared.
    graph = dict(bag.dask) | {f"{name}-function": DataNode(f"{name}-function", function)}
    for chunk, number in enumerate(filled):
        key = (name, chunk, *[0] * (meta.ndim - 1))
        graph[key] = Task(key, operator.call, TaskRef(f"{name}-function"), TaskRef((bag.name, number)))
    chunks = tuple(rows[number] for number in filled), *((size,) for size in meta.shape[1:])
    return dask.array.Array(graph, name, chunks, meta=meta)
