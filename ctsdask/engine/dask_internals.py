"""What we use of Dask and ``distributed`` that they do not document. tests/test_library_internals.py checks each."""

import logging
import traceback
from collections.abc import Callable
from typing import Any

import dask.array as da
from dask.base import get_scheduler as get_scheduler
from dask.system import CPU_COUNT as CPU_COUNT
from dask.task_spec import Task


def reading_task(key: Any, function: Callable[..., Any], *inputs: Any) -> Task:
    """One that gets its own data. A scheduler would give a few plain ones all to the worker that has their inputs."""
    return Task(key, function, *inputs, _data_producer=True)


def wrapped_by(array: da.Array) -> object:
    """What ``from_array`` was given, if that made this very array."""
    return array.dask.get(f"original-{array.name}")


def optimised_graph(array: da.Array, keys: list[Any]) -> dict[Any, Any]:
    return dict(da.optimize(array.dask, keys))


def after_each_task(function: Callable[[Any, Any], None]) -> list[Any]:
    """A local scheduler's ``callbacks``, for one call: a registered callback would fire for other threads' work too."""
    return [(None, None, None, lambda key, value, *_: function(key, value), None)]


def default_client() -> Any:
    """That of the configured scheduler, if it is a cluster."""
    return getattr(get_scheduler(), "__self__", None)


def connection_errors() -> tuple[type[BaseException], ...]:
    """What a client raises when its scheduler is gone."""
    from distributed.client import ClosedClientError, FutureCancelledError

    return ClosedClientError, FutureCancelledError, OSError


def is_of_reconnecting(record: logging.LogRecord) -> bool:
    """A client that loses its scheduler logs each try to get it back, with a traceback."""
    frames = traceback.walk_tb(record.exc_info[2]) if record.exc_info else ()
    return any(frame.f_code.co_name in ("_reconnect", "_close") for frame, _ in frames)


def is_cancelled(worker: Any, key: str) -> bool:
    """Whether no client wants this running task any more."""
    return getattr(worker.state.tasks.get(key), "state", None) == "cancelled"


def worker_limits(worker: Any) -> tuple[int, int | None]:
    """Its threads, and any limit on its memory."""
    return worker.state.nthreads, worker.memory_manager.memory_limit
