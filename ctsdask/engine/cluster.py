"""Running a graph on a ``distributed`` cluster, whose workers are first checked."""

import asyncio
import io
import logging
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue
from typing import IO, Any
from weakref import WeakKeyDictionary, WeakSet

import cloudpickle
import dask
from distributed import Client, Future, KilledWorker, get_client, get_worker

from ctsdask.core.errors import ClusterError, CtsdaskError
from ctsdask.core.names import listing
from ctsdask.core.notes import is_quiet
from ctsdask.core.version import __version__
from ctsdask.engine.dask_internals import connection_errors, is_of_reconnecting
from ctsdask.engine.progress import announce
from ctsdask.engine.scheduler import OutOfReach, current_host, in_task
from ctsdask.engine.source import Stored
from ctsdask.files.cloud import without_secrets

LOOK_SECONDS = 0.5
"""How often a waiting client, or a step, looks at the state of the cluster."""
MORE_MEMORY = "Give each worker more memory or fewer threads."

_LEAST_THREAD_BYTES = 2**27
_LEAST_WORKER_BYTES = 500 * 10**6  # Dask pauses a worker at 80% of its limit, and the libraries alone take 350 MB.
_STUCK_SECONDS = 15

# For each client, the pairs of a worker and a store (or None, for the worker itself) that have passed.
_passed: WeakKeyDictionary[Client, set[tuple[str, str | None]]] = WeakKeyDictionary()
_introduced: WeakSet[Client] = WeakSet()


@contextmanager
def connected(scheduler: Any, seconds: float) -> Iterator[Client]:
    """To an address, a scheduler file, ``gateway:NAME`` or a cluster object. A client stays its owner's to close."""
    if isinstance(scheduler, Client):
        yield scheduler
        return
    with ExitStack() as stack:
        target: dict[str, Any] = {"address": scheduler}
        try:
            if isinstance(scheduler, str) and (named := re.fullmatch(r"gateway:([\w.-]+)", scheduler)):
                target = {"address": stack.enter_context(_gateway_cluster(named[1]))}
            elif isinstance(scheduler, str) and scheduler.endswith(".json"):
                open(scheduler).close()  # noqa: PTH123 (Dask would wait for a missing file without end)
                target = {"scheduler_file": scheduler}
            elif isinstance(scheduler, str) and scheduler != without_secrets(scheduler):
                raise ValueError("an address holds no password or token")
            client = stack.enter_context(Client(**target, timeout=seconds, set_as_default=False))
        except (OSError, TypeError, ValueError) as error:
            raise ClusterError(
                f"No Dask scheduler answers at {without_secrets(str(scheduler))!r} ({error}). Give its address, such "
                "as tcp://127.0.0.1:8786, or leave out --scheduler to run on this machine."
            ) from None
        yield client


# We raise one error for a lost scheduler.
logging.getLogger("distributed.client").addFilter(lambda record: not is_of_reconnecting(record))


@contextmanager
def _gateway_cluster(name: str) -> Iterator[Any]:
    try:
        from dask_gateway import Gateway
    except ImportError:
        raise ClusterError("To reach a Dask Gateway, install its client: pip install dask-gateway") from None
    with Gateway() as gateway, gateway.connect(name, shutdown_on_close=False) as cluster:
        yield cluster


def introduce(client: Client) -> None:
    """Give the dashboard's link, once."""
    if client not in _introduced and not is_quiet():
        _introduced.add(client)
        announce(client.dashboard_link, waiting=not thread_total(client))


def is_in_process(client: Client) -> bool:
    """Its workers are this very process, so there is nothing to gain by sending them a step."""
    return getattr(client.scheduler, "address", "").startswith("inproc://")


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


def run_graph(client: Client, graph: dict[Any, Any], keys: list[Any], finished: Callable[[Any, Any], None]) -> None:
    """As ``compute``. Each value leaves its worker as soon as it is done, so that they do not pile up there."""
    with checked(client, stores_in(graph, io.BytesIO())):
        # A step's own tasks come before further steps, since it holds memory while it waits for them.
        futures = client.get(graph, keys, sync=False, priority=1 if current_host() else 0)
        done, left = SimpleQueue[Any](), len(futures)
        try:
            for future in futures:
                future.add_done_callback(done.put)
            while left:
                batch = []
                with suppress(Empty):
                    batch.append(done.get(timeout=LOOK_SECONDS))
                    while True:
                        batch.append(done.get_nowait())
                if not batch:
                    watch(client)
                for future, value in zip(batch, client.gather(batch), strict=True):
                    future.release()
                    finished(future.key, value)
                left -= len(batch)
        finally:
            for future in futures:
                future.release()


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
        except Exception:
            if client.status == "running":
                _check(client, stores or {})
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


def keep_plain_computes_here() -> None:
    """On a worker, have ``array.values`` in our tasks read the array, where Dask would send it round the cluster."""
    with suppress(ValueError):  # This is no worker.
        if dask.config.get("scheduler", None) is not _get and not get_worker().address.startswith("inproc://"):
            dask.config.set(scheduler=_get)


def _get(graph: Any, keys: Any, **options: Any) -> Any:
    """Dask has one setting for the process, so this leaves others' tasks on the cluster, as they were."""
    try:
        is_foreign = get_worker() and not (in_task() or current_host())
    except ValueError:  # A thread that a task has started.
        is_foreign = False
    return get_client().get(graph, keys, **options) if is_foreign else dask.get(graph, keys, **options)


@contextmanager
def _talking() -> Iterator[None]:
    try:
        yield
    except connection_errors() as error:
        # An OSError of a task's own has a number; Dask's for a scheduler that does not answer has none.
        if getattr(error, "errno", None):
            raise
        raise ClusterError(
            "The connection to the Dask scheduler is lost, or the work was cancelled there. Saved results are safe. "
            "Start the cluster again, and run this again."
        ) from error


def pickled(value: Any) -> bytes:
    return cloudpickle.dumps(value)


def stores_in(work: Any, file: IO[bytes], whole: bool = False) -> dict[str, Stored]:
    """However deep in a task's arguments: it is by pickling that they reach the workers.

    With ``whole``, what is left in ``file`` is fit to send.
    """
    found = {}

    class Finder(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, item: Any) -> Any:
            if isinstance(item, Stored):
                found[item.store] = item
            elif whole and isinstance(item, Future):
                raise OutOfReach("its data is persisted, and so already spread over the workers.")
            return super().reducer_override(item)

    Finder(file, protocol=5, buffer_callback=None if whole else lambda buffer: None).dump(work)
    return found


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
