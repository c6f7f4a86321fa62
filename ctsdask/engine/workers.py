"""A cluster's workers: whether they are fit for the work, and whether they are still getting on with it."""

import asyncio
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

from distributed import Client, KilledWorker

from ctsdask.core.errors import ClusterError, CtsdaskError
from ctsdask.core.names import listing
from ctsdask.core.version import __version__
from ctsdask.engine.dask_internals import connection_errors
from ctsdask.engine.scheduler import OutOfReach
from ctsdask.engine.source import Stored

LOOK_SECONDS = 0.5
"""How often a waiting client, or a step, looks at the state of the cluster."""
MORE_MEMORY = "Give each worker more memory or fewer threads."

_LOST = (
    "The connection to the Dask scheduler is lost, or the work was cancelled there. Saved results are safe. "
    "Start the cluster again, and run this again."
)
_LEAST_THREAD_BYTES = 2**27
_LEAST_WORKER_BYTES = 500 * 10**6  # Dask pauses a worker at 80% of its limit, and the libraries alone take 400 MB.
_STUCK_SECONDS = 15

# For each client, the pairs of a worker and a store (or None, for the worker itself) that have passed.
_passed: WeakKeyDictionary[Client, set[tuple[str, str | None]]] = WeakKeyDictionary()


@dataclass
class _View:
    """What a client last saw of its workers. Its many threads share one look."""

    lock: threading.Lock = field(default_factory=threading.Lock)
    time: float = -float("inf")
    workers: dict[str, Any] = field(default_factory=dict)
    stuck_looks: int = 0
    watched: float = 0


_views: WeakKeyDictionary[Client, _View] = WeakKeyDictionary()


def _workers(client: Client, within: float = LOOK_SECONDS) -> dict[str, Any]:
    view = _views.setdefault(client, _View())
    with view.lock, _talking():
        if time.monotonic() - view.time >= within:
            view.workers, view.time = client.scheduler_info(n_workers=-1).get("workers", {}), time.monotonic()
        return view.workers


def thread_memory(client: Client) -> int | None:
    """The least bytes that any worker has for each of its threads, if they are limited."""
    limited = (each for each in _workers(client).values() if each["memory_limit"])
    return min((each["memory_limit"] // each["nthreads"] for each in limited), default=None)


def thread_total(client: Client) -> int:
    return sum(each["nthreads"] for each in _workers(client).values())


@contextmanager
def checked(client: Client, stores: dict[str, Stored] | None = None) -> Iterator[None]:
    """For work on the cluster, whose workers are checked before it; and after it, since some may have joined."""
    with _talking():
        _check(client, stores or {})
        try:
            yield
        except KilledWorker as error:
            raise ClusterError(
                f"Workers died repeatedly on the same task, most likely for lack of memory. {MORE_MEMORY}"
            ) from error
        except Exception as error:
            if client.status == "running":
                _check(client, stores or {})
            elif isinstance(error, RuntimeError):  # A client that has just been closed has no event loop to ask.
                raise ClusterError(_LOST) from error
            raise
        _check(client, {})


def watch(client: Client) -> None:
    """Call it while waiting. A worker that Dask has paused for lack of memory may never go on, and says nothing."""
    workers, view = _workers(client), _views[client]
    with view.lock:
        if time.monotonic() - view.watched > LOOK_SECONDS:
            stuck = _are_stuck(client, workers)
            view.stuck_looks, view.watched = view.stuck_looks + 1 if stuck else 0, time.monotonic()
        paused = [address for address, each in workers.items() if each["status"] == "paused"]
        if paused and view.stuck_looks * LOOK_SECONDS >= _STUCK_SECONDS:
            used, limit = workers[paused[0]]["metrics"]["memory"], workers[paused[0]]["memory_limit"]
            raise ClusterError(
                f"The worker {paused[0]} has paused for lack of memory, using {used / 1e6:,.0f} of its "
                f"{limit / 1e6:,.0f} MB, and the work cannot go on. {MORE_MEMORY}"
            )


def _are_stuck(client: Client, workers: dict[str, Any]) -> bool:
    """Some are paused, and none is doing anything that could free their memory or take their tasks."""
    if not any(each["status"] == "paused" for each in workers.values()):
        return False
    if any(each["metrics"].get("task_counts", {}).get("executing") for each in workers.values()):
        return False
    return not any(client.run(_steps_at_work, on_error="ignore").values())


_at_work: list[int] = [0]
_counting = threading.Lock()


@contextmanager
def working(steps: int = 1) -> Iterator[None]:
    """On a worker, counts the steps that are not waiting. Dask cannot tell, once one has left its thread pool."""
    with _counting:
        _at_work[0] += steps
    try:
        yield
    finally:
        with _counting:
            _at_work[0] -= steps


def _steps_at_work() -> int:
    return _at_work[0]


@contextmanager
def _talking() -> Iterator[None]:
    try:
        yield
    except connection_errors() as error:
        # An OSError of a task's own has a number; Dask's for a scheduler that does not answer has none.
        if getattr(error, "errno", None):
            raise
        raise ClusterError(_LOST) from error


def _check(client: Client, stores: dict[str, Stored]) -> None:
    """Each worker is asked once about itself, and once about each store."""
    workers = list(client.nthreads())
    if client not in _passed:
        _check_versions({"the scheduler": client.run_on_scheduler(_version_probe())})
    passed = _passed.setdefault(client, set())
    if any((worker, None) not in passed for worker in workers):
        versions = client.run(_version_probe(), on_error="ignore")
        _check_versions({f"the worker {worker}": version for worker, version in versions.items()})
        _check_memory(client)
        passed |= {(worker, None) for worker in versions}
    unseen = {name: store for name, store in stores.items() if any((each, name) not in passed for each in workers)}
    if unseen:
        problems = client.run(_problem, list(unseen.values()), on_error="ignore")
        if blind := sorted(worker for worker, problem in problems.items() if problem):
            raise OutOfReach(
                f"{len(blind)} of {len(problems)} workers cannot read the store: {listing(blind, 3)}. The first says: "
                f"{problems[blind[0]]}\nWorkers read a store themselves, so each needs it at the same path or URL, "
                "and credentials in its own environment."
            )
        passed |= {(worker, name) for worker in problems for name in unseen}


def _check_memory(client: Client) -> None:
    for address, worker in _workers(client, within=0).items():
        if 0 < (limit := worker["memory_limit"] or 0) < _LEAST_WORKER_BYTES:
            raise ClusterError(
                f"The worker {address} may use only {limit / 1e6:,.0f} MB of memory, and needs at least "
                f"{_LEAST_WORKER_BYTES / 1e6:,.0f}. Start the workers with a higher --memory-limit."
            )
    if (memory := thread_memory(client) or _LEAST_THREAD_BYTES) < _LEAST_THREAD_BYTES:
        raise ClusterError(
            f"A worker has only {memory >> 20} MB for each of its threads, and a task needs "
            f"{_LEAST_THREAD_BYTES >> 20}. {MORE_MEMORY}"
        )


def _check_versions(versions: dict[str, str | None]) -> None:
    if others := sorted(who for who, version in versions.items() if version != __version__):
        theirs = f"ctsdask {versions[others[0]]}" if versions[others[0]] else "no ctsdask"
        more = f" (and {len(others) - 1} more differ)" if len(others) > 1 else ""
        raise ClusterError(
            f"This machine has ctsdask {__version__}, but {others[0]} has {theirs}{more}. "
            "Start the scheduler and the workers from the same image or environment as this one."
        )


def _version_probe() -> Callable[[], str | None]:
    """A nested function is pickled with its code, so it runs where there is no ctsdask."""

    def version() -> str | None:
        try:
            import ctsdask
        except ImportError:
            return None
        return getattr(ctsdask, "__version__", None)

    return version


async def _problem(stores: list[Stored]) -> str | None:
    """On threads, since a worker whose event loop waits for a network seems dead."""
    try:
        await asyncio.gather(*(asyncio.to_thread(store.check) for store in stores))
    except CtsdaskError as error:
        return str(error)
    return None
