"""Connecting to a ``distributed`` cluster, and running a graph on it."""

import io
import logging
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from queue import Empty, SimpleQueue
from typing import IO, Any
from weakref import WeakSet

import cloudpickle
import dask
from distributed import Client, Future, get_client, get_worker

from ctsdask.core.errors import ClusterError
from ctsdask.core.notes import is_quiet
from ctsdask.engine.dask_internals import is_of_reconnecting
from ctsdask.engine.progress import announce
from ctsdask.engine.scheduler import OutOfReach, current_host, in_task
from ctsdask.engine.source import Stored
from ctsdask.engine.workers import LOOK_SECONDS, checked, thread_total, watch
from ctsdask.files.cloud import without_secrets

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
    # A Gateway closes itself when it is dropped, and prints a traceback if it was closed before.
    with Gateway().connect(name, shutdown_on_close=False) as cluster:
        yield cluster


def introduce(client: Client) -> None:
    """Give the dashboard's link, once."""
    if client not in _introduced and not is_quiet():
        _introduced.add(client)
        announce(client.dashboard_link, waiting=not thread_total(client))


def is_in_process(client: Client) -> bool:
    """Its workers are this very process, so there is nothing to gain by sending them a step."""
    return getattr(client.scheduler, "address", "").startswith("inproc://")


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
