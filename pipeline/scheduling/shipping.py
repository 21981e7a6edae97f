"""Sending a function to a cluster's workers once, however many tasks call it."""

import io
import pickle
import tempfile
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any

import cloudpickle

LARGE_BYTES = 64 << 10

_WORTH_A_FILE = 4 << 20


class Shipped:
    """A function that is pickled once by the client, and unpickled by a worker when it is first called.

    The scheduler only passes the bytes on. Large arrays stay outside the pickle, so a worker holds them once.
    """

    def __init__(self, buffers: list[Any]) -> None:
        self._buffers, self._lock = buffers, threading.Lock()
        self._function: Callable[..., Any] | None = None
        self._file: IO[bytes] | None = None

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
        with self._lock:
            buffers = self._buffers
            if self._file:
                self._file.seek(0)
                buffers = [self._file.read(), *buffers[1:]]
        return Shipped, ([pickle.PickleBuffer(own) if protocol >= 5 else bytes(own) for own in buffers],)

    def __call__(self, *arguments: Any) -> Any:
        with self._lock:
            if self._function is None:
                self._move_pickle_to_disk()
                stream = self._file or io.BytesIO(self._buffers[0])
                stream.seek(0)
                self._function = pickle.load(stream, buffers=self._buffers[1:])
        return self._function(*arguments)

    def _move_pickle_to_disk(self) -> None:
        """So that a worker never holds both the function and its pickle, which another worker may yet ask for."""
        if memoryview(self._buffers[0]).nbytes >= _WORTH_A_FILE:
            with suppress(OSError):
                file = tempfile.TemporaryFile()  # noqa: SIM115
                weakref.finalize(self, file.close)
                file.write(self._buffers[0])
                file.flush()
                self._file, self._buffers = file, [b"", *self._buffers[1:]]
