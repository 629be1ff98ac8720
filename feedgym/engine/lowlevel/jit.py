"""Decorators that compile Python functions with Numba, and cache the machine code on disk."""

import contextlib
import functools
import hashlib
import inspect
import itertools
import logging
import os
import re
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numba
import platformdirs
from numba.core import event
from numba.extending import intrinsic, register_jitable

Records = Any  # a NumPy structured array
Record = Any  # an element of one; in compiled code, its fields are attributes
Function = Callable[..., Any]

_PACKAGE = Path(__file__).parents[2]
_ENGINE = Path(__file__).parents[1]
_IMPORTS_COMPILER = re.compile(rb"numba|feedgym[.]engine|feedgym[.a-z]*[.]kernels")
_OPTIONS: dict[str, Any] = {"error_model": "numpy"}  # dividing by zero raises no exception
_NO_C_WRAPPER: dict[str, Any] = {"no_cfunc_wrapper": True}  # nothing would call it
_CONFIG_LOCK = threading.RLock()


def inlined(function: Function) -> Function:
    """Declare a helper that is inlined into each compiled caller."""
    return register_jitable(forceinline=True, **_NO_C_WRAPPER, **_OPTIONS)(function)


def kernel(function: Function) -> Function:
    """Declare a compiled function that Python calls. It releases the GIL."""
    with _use_cache(function) as cache:
        return numba.njit(function, cache=cache, nogil=True, **_NO_C_WRAPPER, **_OPTIONS)


def llvm_intrinsic(function: Function) -> Function:
    """Declare a compiled operation, defined by the LLVM instructions that `function` emits."""
    return intrinsic(function)


def compile_callback(function: Function, signature: Any) -> Any:
    """Compile `function` eagerly, for other compiled code to call by its `address`."""
    with _use_cache(function) as cache:
        return numba.cfunc(signature, cache=cache, **_OPTIONS)(function)


def require_compiler() -> None:
    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        raise ValueError("feedgym requires Numba's JIT compiler: unset NUMBA_DISABLE_JIT")


def is_first_use() -> bool:
    """Return True once for each cache directory, across all processes."""
    if (directory := _get_cache_directory(_PACKAGE)) is None:
        return False
    try:
        Path(directory, "used").touch(exist_ok=False)
    except OSError:
        return False
    return True


@contextlib.contextmanager
def _use_cache(function: Function) -> Iterator[bool]:
    """Point Numba at the cache directory of `function`. Yield whether there is one."""
    directory = _get_cache_directory(_find_package(Path(inspect.getfile(function)).parent))
    config: Any = numba.config
    with _CONFIG_LOCK:
        previous, config.CACHE_DIR = config.CACHE_DIR, directory or config.CACHE_DIR
        try:
            yield directory is not None
        finally:
            config.CACHE_DIR = previous


@functools.cache
def _get_cache_directory(package: Path) -> str | None:
    """Return a writable directory, named by the hash of all sources that may be compiled.

    Numba itself detects an edit only in a function's own file, not in those of its callees.
    """
    digest = hashlib.sha256(os.environ.get("NUMBA_BOUNDSCHECK", "").encode())
    for source_package in dict.fromkeys([_PACKAGE, package]):
        digest.update(_hash_sources(source_package))
    root = Path(os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("feedgym"))
    directory = root / digest.hexdigest()[:16]
    try:
        directory.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
    except OSError:
        return None
    return str(directory)


@functools.cache
def _hash_sources(package: Path) -> bytes:
    """Hash the engine and its importers. No path is listed, so a moved file is still hashed."""
    digest = hashlib.sha256()
    for path in sorted(package.rglob("*.py")):
        source = path.read_bytes()
        if _ENGINE in path.parents or _IMPORTS_COMPILER.search(source):
            digest.update(source)
    return digest.digest()


def _find_package(directory: Path) -> Path:
    """Return the top-level package that contains `directory`, or feedgym if it is in none."""
    packages = itertools.takewhile(
        lambda path: (path / "__init__.py").exists(), (directory, *directory.parents)
    )
    return [_PACKAGE, *packages][-1]


class _CompileNotice(event.Listener):
    """Logs the compilation delay of a first run, once."""

    is_logged = False

    def on_start(self, compile_event: Any) -> None:
        if not self.is_logged and compile_event.data["dispatcher"].__module__.startswith("feedgym"):
            self.is_logged = True
            logging.getLogger("feedgym").warning(
                "feedgym is compiling its kernels, for some seconds. Later runs reuse them."
                if _get_cache_directory(_PACKAGE)
                else "feedgym is compiling its kernels. To reuse them in later runs, "
                "set NUMBA_CACHE_DIR to a writable directory."
            )

    def on_end(self, compile_event: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
