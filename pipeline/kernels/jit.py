"""Compiling with Numba, and a disk cache that is safe to damage, share or leave unwritable."""

import hashlib
import os
import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core import caching, serialize

from pipeline import progress

Function = TypeVar("Function", bound=Callable[..., Any])

# No kernel allocates, so none needs Numba's runtime, whose reference counts cost time in every helper call.
_OPTIONS = {"nogil": True, "_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_DIGEST_BYTES = 32


def inline(function: Function) -> Function:
    """Compile a function into each of its callers."""
    return _callee(function, forceinline=True)


def helper(function: Function) -> Function:
    """Compile a function that only other compiled code calls."""
    return _callee(function, forceinline=False)


def _callee(function: Function, forceinline: bool) -> Function:
    dispatcher = numba.njit(function, no_cpython_wrapper=True, forceinline=forceinline, **_OPTIONS)
    resolve = dispatcher.get_call_template
    # Otherwise it would be compiled again for each constant that it is called with.
    dispatcher.get_call_template = lambda kinds, named: resolve(tuple(map(numba.types.unliteral, kinds)), named)
    return dispatcher


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL, and is cached on disk."""
    dispatcher = numba.njit(function, **_OPTIONS)
    dispatcher._cache = _Cache(function)
    return dispatcher


class _Cache(caching.NullCache):
    """One file per signature, sealed with a digest of its bytes and of all kernel sources.

    Numba's own cache raises on a damaged file or an unwritable folder, misses edits to helpers in other
    files, and imports the whole compiler before it loads anything. Here any such trouble is a cache miss.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def _locate(self, signature: Any, codegen: Any) -> tuple[Any, Path]:
        store = caching.CompileResultCacheImpl(self._function)  # RuntimeError: no folder is writable
        variant = repr((signature, codegen.magic_tuple(), numba.config.BOUNDSCHECK)).encode()
        name = f"{store.filename_base}.{hashlib.sha256(variant).hexdigest()[:16]}.nbc"
        return store, Path(store.locator.get_cache_path(), name)

    def load_overload(self, signature: Any, context: Any) -> Any:
        with suppress(OSError, RuntimeError):
            store, path = self._locate(signature, context.codegen())
            sealed = path.read_bytes()
            if sealed == _seal(sealed[_DIGEST_BYTES:]):
                return store.rebuild(context, pickle.loads(sealed[_DIGEST_BYTES:]))
        _announce_compiling()
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(OSError, RuntimeError):
            store, path = self._locate(signature, result.codegen)
            draft = path.with_suffix(f".{os.getpid()}.tmp")
            draft.write_bytes(_seal(serialize.dumps(store.reduce(result))))
            draft.replace(path)


def _seal(payload: bytes) -> bytes:
    return hashlib.sha256(_sources_digest() + payload).digest() + payload


@cache
def _sources_digest() -> bytes:
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    return hashlib.sha256(numba.__version__.encode() + sources).digest()


@cache
def _announce_compiling() -> None:
    progress.listener.notice("compiling for this machine: a few seconds, on the first run only")
