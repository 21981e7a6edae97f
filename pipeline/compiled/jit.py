"""Compiling with Numba, and a disk cache that is safe to damage, share or leave unwritable."""

import gc
import hashlib
import os
import pickle
import re
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core.compiler import Compiler

from pipeline import progress

Function = TypeVar("Function", bound=Callable[..., Any])

# No kernel allocates, so none needs Numba's runtime, whose reference counts cost time in every helper call.
_OPTIONS = {"nogil": True, "_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_NEEDLESS_PASSES = {"nopython_rewrites", "inline_closure_likes"}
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
    dispatcher = numba.njit(
        function, pipeline_class=_CalleeCompiler, no_cpython_wrapper=True, forceinline=forceinline, **_OPTIONS
    )
    with suppress(AttributeError):  # without this, it is compiled again for each constant that it is called with
        resolve = dispatcher.get_call_template
        dispatcher.get_call_template = lambda kinds, named: resolve(tuple(map(numba.types.unliteral, kinds)), named)
    return dispatcher


class _KernelCompiler(Compiler):
    """Leaves out passes that only serve code that allocates, and puts off collecting garbage: a fifth of the time."""

    def define_pipelines(self) -> Any:
        (pipeline,) = super().define_pipelines()
        pipeline.passes[:] = [step for step in pipeline.passes if step[0].name() not in _NEEDLESS_PASSES]
        pipeline.finalize()
        return [pipeline]

    def compile_extra(self, function: Any) -> Any:
        with ExitStack() as afterwards:
            if gc.isenabled():
                gc.disable()
                afterwards.callback(gc.enable)
            return super().compile_extra(function)


class _CalleeCompiler(_KernelCompiler):
    """Stops at LLVM's intermediate code, since only the copy that is linked into a kernel ever runs.

    Numba would optimise and assemble each callee, and again inside each of its callers. It still does if the
    private methods that this replaces are gone.
    """

    def define_pipelines(self) -> Any:
        library = self.state.targetctx.codegen().create_library(self.state.func_id.func_qualname)
        linkable = []

        def set_aside() -> None:
            linkable.append(library._final_module.clone())
            for module, linkage in (linkable[0], "linkonce_odr"), (library._final_module, "available_externally"):
                for function in module.functions:
                    if not function.is_declaration:
                        function.linkage = linkage

        if {"_final_module", "_optimize_final_module", "_get_module_for_linking"} <= {*dir(library)}:
            library._optimize_functions = lambda module: None
            library._optimize_final_module = set_aside
            library._get_module_for_linking = lambda: linkable[0]
            self.state.library = library
        return super().define_pipelines()


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL, and is cached on disk."""
    dispatcher = numba.njit(function, pipeline_class=_KernelCompiler, **_OPTIONS)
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
    progress.listener.notice("compiling for this machine: a few seconds, once for each kind of work")
