"""Where tasks run: on threads, on the active Dask client, or at a scheduler's address."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import dask
import dask.threaded
import psutil

from ctsdask.core.errors import InputError
from ctsdask.core.notes import collecting
from ctsdask.engine.blas import single_threaded_blas
from ctsdask.engine.dask_internals import CPU_COUNT, after_each_task, default_client, get_scheduler

T = TypeVar("T")

_CONNECT_SECONDS = 10
_JOB_BYTES = 2**30  # CellDMC's result, for 930,000 CpGs and 12 cell types, as it is gathered
_MOST_JOBS = 16


@dataclass(frozen=True)
class _Place:
    client: Any = None
    threads: int | None = None
    in_task: bool = False


_place: ContextVar[_Place] = ContextVar("place", default=_Place())  # noqa: B039 (it is frozen)


@contextmanager
def running(scheduler: Any = None, workers: int | None = None, quiet: bool = False) -> Iterator[None]:
    """Say where the calls inside a ``with`` block run. Each analysis takes the same keywords.

    Parameters
    ----------
    scheduler
        A ``distributed.Client`` or a cluster; or a scheduler's address, its scheduler file, or ``"gateway:NAME"``.
        By default the active client is used, and threads where there is none.
    workers
        The number of threads on this machine; by default one a core.
    quiet
        Show no progress bars or notes. Notes are still kept in each result's provenance.

    Examples
    --------
    >>> with cts.running(workers=2, quiet=True):
    ...     effects = cts.ewas(cts.simulate(500, 40), phenotype="age")
    """
    if workers is not None and workers < 1:
        raise InputError(f"--workers must be 1 or more, not {workers}.")
    with ExitStack() as stack:
        place = replace(_place.get(), threads=workers) if workers else _place.get()
        if scheduler is not None:
            place = replace(place, client=stack.enter_context(_cluster().connected(scheduler, _CONNECT_SECONDS)))
        stack.callback(_place.reset, _place.set(place))
        stack.enter_context(collecting(quiet))
        stack.enter_context(single_threaded_blas())
        if on_cluster():
            _cluster().introduce(_client())
        yield


def as_task(function: Callable[..., T], *arguments: Any) -> T:
    """Call ``function`` as one task: what it computes in turn runs on this thread, not on the scheduler again."""
    outer = _place.set(_Place(threads=1, in_task=True))
    try:
        with single_threaded_blas():
            return function(*arguments)
    finally:
        _place.reset(outer)


def thread_count() -> int:
    """How many threads work on this machine may use."""
    return _place.get().threads or dask.config.get("num_workers", None) or CPU_COUNT


def on_cluster() -> bool:
    return _client() is not None


def task_slots() -> int:
    """How many tasks can run at once: the threads of the cluster's workers, or else of this machine."""
    client = _client()
    return max(1, _cluster().thread_total(client)) if client is not None else thread_count()


def concurrent_jobs() -> int:
    """How many analyses to have in flight.

    A second one fills the cores while the first opens, gathers or saves. On a cluster those parts, which the
    client does, take longer than the scan, so more are needed; but the client holds the result of each.
    """
    if not on_cluster():
        return min(2, thread_count())
    room = psutil.virtual_memory().available // _JOB_BYTES
    return max(2, min(2 + task_slots() // 2, room, _MOST_JOBS))


def thread_memory() -> int | None:
    """The bytes that one task may count on, where a cluster limits them."""
    client = _client()
    return None if client is None else _cluster().thread_memory(client)


def on_threads(jobs: list[Callable[[], T]]) -> list[T]:
    """Run ``jobs`` on this machine, whatever the scheduler: for work on results that are already here."""
    with ThreadPoolExecutor(thread_count()) as pool:
        return list(pool.map(lambda job: job(), jobs))


def compute(graph: dict[Any, Any], keys: list[Any], finished: Callable[[Any, Any], None]) -> None:
    """Call ``finished(key, value)`` on this thread for each of ``keys``, as it is done."""
    client, wanted = _client(), set(keys)

    def after(key: Any, value: Any) -> None:
        if key in wanted:
            finished(key, value)

    callbacks = after_each_task(after)
    with single_threaded_blas():
        if in_task() or not keys:
            dask.get(graph, keys, callbacks=callbacks)
        elif client is not None:
            _cluster().run_graph(client, graph, keys, finished)
        elif isinstance(dask.config.get("scheduler", None), Executor):  # which has its own size
            get_scheduler()(graph, keys, callbacks=callbacks)
        else:
            get = get_scheduler() if dask.config.get("scheduler", None) else dask.threaded.get
            get(graph, keys, callbacks=callbacks, num_workers=thread_count())


def in_task() -> bool:
    return _place.get().in_task


def _client() -> Any:
    """That of the cluster in use, if any."""
    place = _place.get()
    # Asking Dask for its scheduler imports `distributed`; an active client always shows in the configuration.
    if place.in_task or place.client is not None or not dask.config.get("scheduler", None):
        return place.client
    return default_client()


def _cluster() -> Any:
    """Imported late, because `distributed` takes half a second."""
    from ctsdask.engine import cluster

    return cluster
