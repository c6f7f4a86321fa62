"""How every Numba kernel is compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numba import njit


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """``numba.njit`` with these options, without the GIL, and cached on disk where that is possible.

    Numba tries ``NUMBA_CACHE_DIR``, the package's folder and the user's cache folder. Where none can be written, each
    process compiles afresh. A shared folder such as /tmp is no way out: Numba runs whatever it finds in its cache.
    """

    def compile_kernel(function: Callable[..., Any]) -> Any:
        kernel = njit(nogil=True, **options)(function)
        with suppress(RuntimeError, AttributeError):  # No folder can be written, or NUMBA_DISABLE_JIT is set.
            kernel.enable_caching()
        return kernel

    return compile_kernel
