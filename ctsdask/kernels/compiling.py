"""How every Numba kernel is compiled, and where the result is kept.

This is the only module that uses what Numba does not document, and tests/kernels/test_compiling.py checks those parts.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba import njit
from numba.core.caching import CompileResultCacheImpl, FunctionCache, InTreeCacheLocator, NullCache

from ctsdask.core.version import __version__


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """``numba.njit`` with these options, without the GIL, and cached on disk where that is possible.

    Numba tries ``NUMBA_CACHE_DIR``, the package's folder and the user's cache folder. Where none can be written, each
    process compiles afresh. A shared folder such as /tmp is no way out: Numba runs whatever it finds in its cache.
    """

    def compile_kernel(function: Callable[..., Any]) -> Any:
        common: dict[str, Any] = {"nogil": True, "no_cfunc_wrapper": True}
        kernel: Any = njit(**common, **options)(function)
        if kernel is not function:  # which it is under NUMBA_DISABLE_JIT
            kernel._cache = _Caches(function)
        return kernel

    return compile_kernel


compiled_reordering = compiled(fastmath={"reassoc", "contract"}, error_model="numpy")
"""For a kernel whose sums may be reordered, so that they vectorise. NaN keeps its meaning."""


def is_first_run() -> bool:
    """True only the first time that it is asked of a cache that can be written: its kernels are yet to be compiled."""
    marker = compiled()(_do_nothing)
    marker()
    return marker is not _do_nothing and bool(marker.stats.cache_misses) and type(marker._cache.own) is not NullCache


def _do_nothing() -> None:
    pass


class _OfThisRelease(FunctionCache):
    """Numba looks only at a kernel's own file, so after an upgrade it would keep the old code of what that calls."""

    def _index_key(self, *arguments: Any) -> tuple[Any, ...]:
        return *super()._index_key(*arguments), __version__


class _ReadOnlyFolder(InTreeCacheLocator):
    def ensure_cache_path(self) -> None:
        folder = Path(self.get_cache_path())
        if not folder.is_dir() or os.access(folder, os.W_OK):
            raise FileNotFoundError


class _Installed(_OfThisRelease):
    """What was compiled into a package that the user cannot write to, as in an image. Numba would pass it over."""

    class _impl_class(CompileResultCacheImpl):
        _locator_classes = [_ReadOnlyFolder]  # noqa: RUF012


class _Caches(NullCache):
    """The user's own, if any folder can be written, and the installed one, if there is one."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.own: Any = NullCache()
        self.installed: Any = NullCache()
        with suppress(RuntimeError):
            self.own = _OfThisRelease(function)
        with suppress(RuntimeError):
            self.installed = _Installed(function)

    def load_overload(self, *key: Any) -> Any:
        with suppress(PermissionError):  # Whoever compiled them kept them private.
            if found := self.installed.load_overload(*key):
                return found
        return self.own.load_overload(*key)

    def save_overload(self, *entry: Any) -> None:
        self.own.save_overload(*entry)
