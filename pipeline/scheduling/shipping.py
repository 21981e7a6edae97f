"""Sending a function to a cluster's workers once, however many tasks call it."""

import pickle
import threading
from collections.abc import Callable
from typing import Any

import cloudpickle

LARGE_BYTES = 64 << 10


class Shipped:
    """A function that is pickled once by the client, and unpickled by a worker when it is first called.

    The scheduler only passes the bytes on. Large arrays stay outside the pickle, so a worker holds them once.
    """

    def __init__(self, buffers: list[Any]) -> None:
        self._buffers, self._lock = buffers, threading.Lock()
        self._function: Callable[..., Any] | None = None

    @classmethod
    def of(cls, function: Callable[..., Any]) -> "Shipped":
        outside: list[Any] = []

        def stays_inside(buffer: pickle.PickleBuffer) -> bool:
            if is_large := buffer.raw().nbytes >= LARGE_BYTES:
                outside.append(buffer.raw())
            return not is_large

        return cls([cloudpickle.dumps(function, 5, stays_inside), *outside])

    @property
    def is_large(self) -> bool:
        return sum(memoryview(buffer).nbytes for buffer in self._buffers) >= LARGE_BYTES

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return Shipped, ([pickle.PickleBuffer(own) if protocol >= 5 else bytes(own) for own in self._buffers],)

    def __call__(self, *arguments: Any) -> Any:
        with self._lock:
            function = self._function = self._function or pickle.loads(self._buffers[0], buffers=self._buffers[1:])
        return function(*arguments)
