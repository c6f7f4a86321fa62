"""Where tasks run: on threads, on the active Dask client, or at a scheduler's address."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any, TypedDict, TypeVar

import dask
import dask.threaded
from dask.base import get_scheduler
from dask.system import CPU_COUNT

from ctsdask.engine.blas import single_threaded_blas
from ctsdask.engine.progress import progress
from ctsdask.model.errors import ClusterError, InputError
from ctsdask.model.notes import collecting

T = TypeVar("T")

_CONNECT_SECONDS = 5


class RunOptions(TypedDict, total=False):
    """The keywords that every analysis takes; see ``running``."""

    scheduler: Any
    workers: int | None
    quiet: bool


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
        The address of a Dask scheduler, or a ``distributed.Client``. By default the active client is used,
        and threads where there is none.
    workers
        The number of threads on this machine; by default one a core.
    quiet
        Show no progress bars or notes. Notes are still kept in each result's provenance.
    """
    if workers is not None and workers < 1:
        raise InputError(f"--workers must be 1 or more, not {workers}.")
    with ExitStack() as stack:
        place = replace(_place.get(), threads=workers) if workers else _place.get()
        if scheduler is not None:
            client = stack.enter_context(_connect(scheduler)) if isinstance(scheduler, str) else scheduler
            place = replace(place, client=client)
        stack.callback(_place.reset, _place.set(place))
        stack.enter_context(collecting(quiet))
        stack.enter_context(single_threaded_blas())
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


def on_threads(jobs: list[Callable[[], T]]) -> list[T]:
    """Run ``jobs`` on this machine, whatever the scheduler: for work on results that are already here."""
    with ThreadPoolExecutor(thread_count()) as pool:
        return list(pool.map(lambda job: job(), jobs))


def compute(tasks: list[Any], label: str | None = None) -> list[Any]:
    """The values of delayed ``tasks``, with a progress bar if they have a ``label``."""
    if _place.get().in_task:
        return list(dask.compute(*tasks, scheduler="synchronous", optimize_graph=False))
    # Asking Dask for its scheduler imports `distributed`; an active client always shows in the configuration.
    get = get_scheduler() if dask.config.get("scheduler", None) else dask.threaded.get
    client = _place.get().client or getattr(get, "__self__", None)
    with single_threaded_blas(), progress(label, len(tasks)) as advance:
        if client is not None:
            return _on_cluster(client, tasks, advance)
        wanted = {task.key for task in tasks}

        def finished(key: object, *_: object) -> None:
            if key in wanted:
                advance(1)

        # Passed to this one call: a registered callback would fire for other threads' work too.
        callbacks = [(None, None, None, finished, None)]
        options = {"callbacks": callbacks, "num_workers": thread_count(), "optimize_graph": False}
        return list(dask.compute(*tasks, scheduler=get, **options))


def _connect(address: str) -> Any:
    from distributed import Client

    try:
        return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ClusterError(
            f"No Dask scheduler answers at {address!r} ({error}). Give its address, such as "
            "tcp://127.0.0.1:8786, or leave out --scheduler to run on this machine."
        ) from error


def _on_cluster(client: Any, tasks: list[Any], advance: Callable[[float], None]) -> list[Any]:
    from distributed import KilledWorker, as_completed

    futures = client.compute(tasks)
    try:
        for future in as_completed(futures, loop=client.loop):
            if future.status != "finished":
                future.result()
            advance(1)
        return client.gather(futures)
    except KilledWorker as error:
        raise ClusterError(
            "Workers died repeatedly on the same task, most likely for lack of memory. "
            "Give each worker more memory or fewer threads."
        ) from error
    finally:
        for future in futures:
            future.release()
