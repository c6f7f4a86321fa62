"""Where tasks run: on threads, on the active Dask client, or at a scheduler's address."""

import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, TypeVar

import dask
import dask.threaded
import psutil

from ctsdask.core.errors import InputError
from ctsdask.core.notes import collecting, is_quiet, logger
from ctsdask.engine.blas import single_threaded_blas
from ctsdask.engine.dask_internals import CPU_COUNT, after_each_task, default_client, get_scheduler
from ctsdask.files.location import StorePath

if TYPE_CHECKING:
    from ctsdask.engine.hosting import Host

T = TypeVar("T")

_CONNECT_SECONDS = 10
_JOB_BYTES = 2**30  # CellDMC's result, for 930,000 CpGs and 12 cell types, as it is gathered
_MOST_JOBS = 16


class OutOfReach(Exception):
    """The workers cannot do this, but the client may. The message says why, to follow "since"."""


def _room_for_steps() -> threading.Semaphore:
    """A step's part on the client takes longer than its scan, so several are needed; but each holds its result."""
    return threading.Semaphore(max(2, min(psutil.virtual_memory().available // _JOB_BYTES, CPU_COUNT, _MOST_JOBS)))


@dataclass(frozen=True)
class _Session:
    """What the calls in the outermost ``running`` share, where that is on a cluster."""

    quiet: bool
    said: set[str] = field(default_factory=set)
    room: threading.Semaphore = field(default_factory=_room_for_steps)


@dataclass(frozen=True)
class _Place:
    client: Any = None
    threads: int | None = None
    in_task: bool = False
    host: "Host | None" = None
    """Within a step that a worker does."""
    stays: bool = False
    """Within a step that the client does."""
    session: _Session | None = None
    save: bool | StorePath = False


_place: ContextVar[_Place] = ContextVar("place", default=_Place())  # noqa: B039 (it is frozen)


@contextmanager
def running(
    scheduler: Any = None, workers: int | None = None, quiet: bool = False, save: bool | StorePath = False
) -> Iterator[None]:
    """Say where the calls inside a ``with`` block run. Each analysis takes the first three keywords too.

    Parameters
    ----------
    scheduler
        A ``distributed.Client`` or a cluster; or a scheduler's address, its scheduler file, or ``"gateway:NAME"``.
        By default the active client is used, and threads where there is none.
    workers
        The number of threads on this machine; by default one a core.
    quiet
        Show no progress bars or notes. Notes are still kept in each result's provenance.
    save
        Save each analysis's result in this store, made if need be, or with True in its cohort's own; and return it as
        ``open_result`` does. On a cluster a worker saves it, so a large result never comes to this machine. An inner
        ``with`` block does not inherit this.

    Examples
    --------
    >>> with cts.running(workers=2, quiet=True):
    ...     effects = cts.ewas(cts.simulate(500, 40), phenotype="age")
    """
    if workers is not None and workers < 1:
        raise InputError(f"--workers must be 1 or more, not {workers}.")
    with ExitStack() as stack:
        place = replace(_place.get(), threads=workers or _place.get().threads, save=save)
        if scheduler is not None:
            place = replace(place, client=stack.enter_context(_cluster().connected(scheduler, _CONNECT_SECONDS)))
        stack.callback(_place.reset, _place.set(place))
        stack.enter_context(collecting(quiet))
        stack.enter_context(single_threaded_blas())
        if place.host is None and on_cluster():
            _cluster().introduce(_client())
            _place.set(replace(place, session=place.session or _Session(is_quiet())))
        yield


@contextmanager
def _at(place: _Place) -> Iterator[None]:
    outer = _place.set(place)
    try:
        if "distributed" in sys.modules and (place.in_task or place.host):
            _cluster().keep_plain_computes_here()
        with single_threaded_blas():
            yield
    finally:
        _place.reset(outer)


def saving() -> bool | StorePath:
    """The ``save`` of the innermost ``running``."""
    return _place.get().save


def step_client() -> Any:
    """That of the cluster which takes whole steps from here, if any."""
    place = _place.get()
    client = None if place.host or place.stays else _client()
    return None if client is None or _cluster().is_in_process(client) else client


def current_host() -> "Host | None":
    return _place.get().host


def hosted_by(host: "Host") -> AbstractContextManager[None]:
    return _at(_Place(host=host))


@contextmanager
def on_this_machine() -> Iterator[None]:
    """For a step that the workers cannot do. Its blocks still go to them, if they can read those."""
    place = _place.get()
    with place.session.room if place.session else nullcontext(), _at(replace(place, stays=True)):
        yield


def say_once(subject: str, text: str) -> None:
    """Of where work runs. It is no note, since a result's record is the same wherever that was made."""
    place = _place.get()
    if place.session and not place.session.quiet and subject not in place.session.said:
        place.session.said.add(subject)
        logger.warning("note: %s", text)


def as_task(function: Callable[..., T], *arguments: Any) -> T:
    """Call ``function`` as one task: what it computes in turn runs on this thread, not on the scheduler again."""
    with _at(_Place(threads=1, in_task=True)):
        return function(*arguments)


def thread_count() -> int:
    """How many threads work on this machine may use."""
    if host := current_host():
        return host.threads()
    return _place.get().threads or dask.config.get("num_workers", None) or CPU_COUNT


def on_cluster() -> bool:
    return _client() is not None


def task_slots() -> int:
    """How many tasks can run at once: the threads of the cluster's workers, or else of this machine."""
    client = _client()
    return max(1, _workers().thread_total(client)) if client is not None else thread_count()


def concurrent_jobs() -> int:
    """How many steps to have in flight. A few more than can run fill the gaps while others are opened or published."""
    if step_client() is None:
        return min(2, thread_count())
    slots = task_slots()
    return slots + 1 + slots // 8


def thread_memory() -> int | None:
    """The bytes that one task may count on, where a cluster limits them."""
    if host := current_host():
        return host.thread_memory
    client = _client()
    return None if client is None else _workers().thread_memory(client)


def on_threads(jobs: list[Callable[[], T]]) -> list[T]:
    """Run ``jobs`` on this machine, whatever the scheduler: for work on results that are already here."""
    with ThreadPoolExecutor(thread_count()) as pool:
        return list(pool.map(lambda job: job(), jobs))


def compute(graph: dict[Any, Any], keys: list[Any], finished: Callable[[Any, Any], None]) -> None:
    """Call ``finished(key, value)`` on this thread for each of ``keys``, as it is done."""
    client, wanted = _client(), set(keys)

    def arrived(key: Any, value: Any) -> None:
        wanted.remove(key)
        finished(key, value)

    def after(key: Any, value: Any) -> None:
        if key in wanted:
            arrived(key, value)

    callbacks, host = after_each_task(after), current_host()
    with single_threaded_blas():
        if client is not None and keys:
            try:
                with host.waiting() if host else nullcontext():
                    _cluster().run_graph(client, graph, keys, arrived)
                return
            except OutOfReach as why:
                keys = [key for key in keys if key in wanted]
                say_once("blocks", f"The blocks are read on this machine, since {why}")
        if in_task() or host or not keys:
            dask.get(graph, keys, callbacks=callbacks)
        elif client is not None:
            dask.threaded.get(graph, keys, callbacks=callbacks, num_workers=thread_count())
        elif isinstance(dask.config.get("scheduler", None), Executor):  # which has its own size
            get_scheduler()(graph, keys, callbacks=callbacks)
        else:
            get = get_scheduler() if dask.config.get("scheduler", None) else dask.threaded.get
            get(graph, keys, callbacks=callbacks, num_workers=thread_count())


def in_task() -> bool:
    return _place.get().in_task


def _client() -> Any:
    """That of the cluster in use, if any. A step has it only while it has threads to spare."""
    place = _place.get()
    if place.host:
        return place.host.helpers()
    # Asking Dask for its scheduler imports `distributed`; an active client always shows in the configuration.
    if place.in_task or place.client is not None or not dask.config.get("scheduler", None):
        return place.client
    return default_client()


def _cluster() -> Any:
    """Imported late, because `distributed` takes half a second."""
    from ctsdask.engine import cluster

    return cluster


def _workers() -> Any:
    from ctsdask.engine import workers

    return workers
