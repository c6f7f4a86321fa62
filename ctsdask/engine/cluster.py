"""Running a graph on a ``distributed`` cluster, whose workers are first checked."""

import asyncio
import io
import logging
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

import cloudpickle
from distributed import Client, KilledWorker, as_completed

from ctsdask.core.errors import ClusterError, CtsdaskError
from ctsdask.core.names import listing
from ctsdask.core.notes import is_quiet
from ctsdask.core.version import __version__
from ctsdask.engine.dask_internals import connection_errors, is_of_reconnecting
from ctsdask.engine.progress import announce
from ctsdask.engine.source import Stored
from ctsdask.files.cloud import without_secrets

_LEAST_THREAD_BYTES = 2**27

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


def thread_memory(client: Client) -> int | None:
    """The least bytes that any worker has for each of its threads, if they are limited."""
    with _talking():
        workers = client.scheduler_info(n_workers=-1).get("workers", {}).values()
    return min((each["memory_limit"] // each["nthreads"] for each in workers if each["memory_limit"]), default=None)


def thread_total(client: Client) -> int:
    with _talking():
        return sum(client.nthreads().values())


def run_graph(client: Client, graph: dict[Any, Any], keys: list[Any], finished: Callable[[Any, Any], None]) -> None:
    """As ``compute``. Each value leaves its worker as soon as it is done, so that they do not pile up there."""
    stores = _stores_in(graph)
    with _talking():
        _check(client, stores)
        futures = client.get(graph, keys, sync=False)
        try:
            for batch in as_completed(futures, loop=client.loop).batches():
                for future, value in zip(batch, client.gather(batch), strict=True):
                    future.release()
                    finished(future.key, value)
        except KilledWorker as error:
            raise ClusterError(
                "Workers died repeatedly on the same task, most likely for lack of memory. "
                "Give each worker more memory or fewer threads."
            ) from error
        except Exception:
            _check(client, stores)  # A worker that has joined meanwhile may be the cause.
            raise
        finally:
            for future in futures:
                future.release()
        _check(client, stores)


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


def _stores_in(graph: dict[Any, Any]) -> dict[str, Stored]:
    """However deep in a task's arguments: it is by pickling that they reach the workers."""
    found = {}

    class Finder(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, item: Any) -> Any:
            if isinstance(item, Stored):
                found[item.store] = item
                return str, ()
            return super().reducer_override(item)

    Finder(io.BytesIO(), protocol=5, buffer_callback=lambda buffer: None).dump(graph)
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
        if (memory := thread_memory(client) or _LEAST_THREAD_BYTES) < _LEAST_THREAD_BYTES:
            raise ClusterError(
                f"A worker has only {memory >> 20} MB for each of its threads, and a task needs "
                f"{_LEAST_THREAD_BYTES >> 20}. Give the workers more memory or fewer threads."
            )
        passed |= {(worker, None) for worker in versions}
    unseen = {name: store for name, store in stores.items() if any((each, name) not in passed for each in workers)}
    if unseen:
        problems = client.run(_problem, list(unseen.values()), on_error="ignore")
        if blind := sorted(worker for worker, problem in problems.items() if problem):
            raise ClusterError(
                f"{len(blind)} of {len(problems)} workers cannot read the store: {listing(blind, 3)}. The first says: "
                f"{problems[blind[0]]}\nWorkers read a store themselves, so each needs it at the same path or URL, "
                "and credentials in its own environment."
            )
        passed |= {(worker, name) for worker in problems for name in unseen}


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
