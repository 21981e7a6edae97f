"""Compiling with Numba, and a disk cache that is safe to damage, share or leave unwritable."""

import hashlib
import os
import pickle
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba

from pipeline import progress

Function = TypeVar("Function", bound=Callable[..., Any])

# No kernel allocates, so none needs Numba's runtime, whose reference counts cost time in every helper call.
_OPTIONS = {"nogil": True, "_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_DIGEST_BYTES = 32
_CACHE_METHODS = {"cache_path", "disable", "enable", "flush", "load_overload", "save_overload"}
_IMPORT = re.compile(r"^from pipeline([\w.]*) import (\([^)]*|.*)", re.MULTILINE)


def inline(function: Function) -> Function:
    """Compile a function into each of its callers."""
    return _callee(function, forceinline=True)


def helper(function: Function) -> Function:
    """Compile a function that only other compiled code calls."""
    return _callee(function, forceinline=False)


def _callee(function: Function, forceinline: bool) -> Function:
    dispatcher = numba.njit(function, no_cpython_wrapper=True, forceinline=forceinline, **_OPTIONS)
    with suppress(AttributeError):  # without this, it is compiled again for each constant that it is called with
        resolve = dispatcher.get_call_template
        dispatcher.get_call_template = lambda kinds, named: resolve(tuple(map(numba.types.unliteral, kinds)), named)
    return dispatcher


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL, and is cached on disk."""
    dispatcher = numba.njit(function, **_OPTIONS)
    if {name for name in dir(getattr(dispatcher, "_cache", None)) if name[0] != "_"} == _CACHE_METHODS:
        dispatcher._cache = _Cache(function, dispatcher._cache)
    return dispatcher


class _Cache:
    """One file per signature, sealed with a digest of its bytes and of the sources that it was compiled from.

    Numba's own cache raises on a damaged file or an unwritable folder, misses edits to helpers in other files, and
    imports the whole compiler before it loads anything. This one uses private parts of Numba. Any trouble,
    a change to those parts included, is a cache miss.
    """

    def __init__(self, function: Callable[..., Any], null_cache: Any) -> None:
        self._function, self._null_cache = function, null_cache

    def __getattr__(self, name: str) -> Any:
        return getattr(self._null_cache, name)

    def _locate(self, signature: Any, codegen: Any) -> tuple[Any, Path]:
        store = numba.core.caching.CompileResultCacheImpl(self._function)
        variant = repr((signature, codegen.magic_tuple(), numba.config.BOUNDSCHECK)).encode()
        name = f"{store.filename_base}.{hashlib.sha256(variant).hexdigest()[:16]}.nbc"
        return store, Path(store.locator.get_cache_path(), name)

    def _seal(self, payload: bytes) -> bytes:
        return hashlib.sha256(_sources_digest(self._function.__code__.co_filename) + payload).digest() + payload

    def load_overload(self, signature: Any, context: Any) -> Any:
        with suppress(Exception):
            store, path = self._locate(signature, context.codegen())
            sealed = path.read_bytes()
            if sealed == self._seal(sealed[_DIGEST_BYTES:]):
                return store.rebuild(context, pickle.loads(sealed[_DIGEST_BYTES:]))
        _announce_compiling()
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(Exception):
            store, path = self._locate(signature, result.codegen)
            draft = path.with_suffix(f".{os.getpid()}.tmp")
            draft.write_bytes(self._seal(numba.core.serialize.dumps(store.reduce(result))))
            draft.replace(path)


@cache
def _sources_digest(filename: str) -> bytes:
    """A digest of a module, and of each of our modules that it imports, directly or not."""
    digest, paths = hashlib.sha256(numba.__version__.encode()), [Path(filename)]
    for path in paths:
        digest.update(source := path.read_bytes())
        for package, names in _IMPORT.findall(source.decode()):
            base = Path(__file__).parents[1].joinpath(*package.split("."))
            modules = [base.parent / f"{base.name}.py", *(base / f"{name}.py" for name in re.findall(r"\w+", names))]
            paths += [module for module in modules if module not in paths and os.path.exists(module)]
    return digest.digest()


@cache
def _announce_compiling() -> None:
    progress.listener.notice("compiling for this machine: a few seconds, on the first run only")
