"""A Dask bag that runs on threads unless a scheduler is chosen, as does all that is made from it."""

from collections.abc import Callable
from functools import wraps
from inspect import isfunction
from typing import Any

import dask.bag
import dask.threaded
from dask.optimization import cull


def _cull(graph: Any, keys: list[Any], **_: Any) -> Any:
    """Tasks are not fused, since then another collection could no longer share them."""
    return cull(dict(graph), list(dask.core.flatten(keys)))[0]


class _Item(dask.bag.Item):
    __dask_scheduler__, __dask_optimize__ = staticmethod(dask.threaded.get), staticmethod(_cull)


class ThreadedBag(dask.bag.Bag):
    """Dask's bags default to processes, which copy every block and which a script without a main guard cannot use."""

    __dask_scheduler__, __dask_optimize__ = staticmethod(dask.threaded.get), staticmethod(_cull)

    def take(self, k: int, npartitions: int = 1, compute: bool = True, warn: bool = True) -> Any:
        taken = _keeping_threads(dask.bag.Bag.take)(self, k, npartitions, False, warn)
        return tuple(taken.compute()) if compute else taken


def _keeping_threads(method: Callable[..., Any]) -> Callable[..., Any]:
    """Many of Dask's methods give a plain Bag or Item, whatever they are called on."""

    @wraps(method)
    def call(*arguments: Any, **options: Any) -> Any:
        result = method(*arguments, **options)
        if kind := {dask.bag.Bag: ThreadedBag, dask.bag.Item: _Item}.get(type(result)):
            result.__class__ = kind
        return result

    return call


for _kind in (ThreadedBag, _Item):
    for _name, _method in vars(_kind.__bases__[0]).items():
        if isfunction(_method) and not _name.startswith("_") and _name not in vars(_kind):
            setattr(_kind, _name, _keeping_threads(_method))
