"""A worker's side of a step."""

import io
import pickle
import threading
import time
import traceback
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

from distributed import Client, get_client, get_worker, secede

from ctsdask.core.errors import ClusterError, CtsdaskError
from ctsdask.core.notes import collecting, is_quiet, noting_to
from ctsdask.engine import cluster, workers
from ctsdask.engine.dask_internals import is_cancelled, worker_limits
from ctsdask.engine.progress import REDRAW_SECONDS, Advance, drawing_with
from ctsdask.engine.scheduler import OutOfReach, hosted_by
from ctsdask.engine.steps import failed_downloads
from ctsdask.files.location import Location
from ctsdask.files.overwriting import Known, knowing, known_of
from ctsdask.files.reach import appearance, rewrite


@dataclass(frozen=True)
class Order:
    key: str
    topic: str
    """Of the events that the client listens to, and of the scheduler's metadata that says if threads are to spare."""
    inputs: dict[Location, str]
    """With the ``appearance`` that each has to the client."""
    markers: list[Location]
    outputs: list[Location]
    known: Known
    shows_progress: bool


@dataclass
class Outcome:
    known: Known
    value: Any = None
    error: Exception | None = None
    notes: list[tuple[str, bool]] = field(default_factory=list)
    """Each with whether it was made quietly."""
    for_client: list[Callable[[], Any]] = field(default_factory=list)
    lacking: list[Callable[[], Any]] = field(default_factory=list)
    """The downloads that failed."""


def carry_out(order: Order, *pieces: bytes) -> Outcome:
    """The task. An error is returned, not raised, since Dask would log it and drop all else."""
    host = Host(order)
    outcome = Outcome(order.known, notes=host.notes, for_client=host.for_client)
    with knowing(order.known), hosted_by(host), collecting(), noting_to(host.note), drawing_with(host.bar):
        try:
            with workers.working(), failed_downloads() as outcome.lacking:
                outcome.value = _unpacked(order, b"".join(pieces))()
        except MemoryError:
            outcome.error = ClusterError(f"The worker {host.address} ran out of memory. {workers.MORE_MEMORY}")
        except Exception as error:
            outcome.error = _portable(error)
        outcome.known = known_of(order.outputs, all_sources=True)
    return outcome


def _unpacked(order: Order, packed: bytes) -> Callable[[], Any]:
    """The work, once this worker has shown that it reaches all that the work needs."""
    who, file = f"the worker {get_worker().address}", io.BytesIO(zlib.decompress(packed))
    try:
        for store in pickle.load(file):
            store.check()
        for place, expected in order.inputs.items():
            if appearance(place) != expected:
                raise OutOfReach(f"{who} does not see {place} as this machine does.")
    except CtsdaskError as error:
        raise OutOfReach(f"{who} cannot read its input. It says: {error}") from None
    try:
        for marker in order.markers:
            rewrite(marker)
    except CtsdaskError as error:
        raise OutOfReach(f"{who} cannot write its output. It says: {error}") from None
    try:
        return pickle.load(file)
    except (ImportError, AttributeError) as error:
        raise OutOfReach(f"{who} lacks some of its code ({error}).") from None


def _portable(error: Exception) -> Exception:
    text = "".join(traceback.format_exception(error))
    try:
        copy: Exception = pickle.loads(cluster.pickled(error.with_traceback(None)))
    except Exception:
        copy = RuntimeError(repr(error))
    if not isinstance(copy, CtsdaskError | OutOfReach):
        copy.add_note(f"On the worker:\n{text}")
    return copy


class Host:
    """What a running step has of its worker and its client."""

    def __init__(self, order: Order) -> None:
        self.notes: list[tuple[str, bool]] = []
        self.for_client: list[Callable[[], Any]] = []
        self._order, self._worker, self._thread = order, get_worker(), threading.current_thread()
        self._client: Client = get_client()
        self._spare, self._asked, self._seceded = False, -workers.LOOK_SECONDS, False
        self.address: str = self._worker.address
        self._threads, memory = worker_limits(self._worker)
        self.thread_memory = memory // self._threads if memory else None

    def helpers(self) -> Client | None:
        """The cluster, while it has threads to spare. A busy one gains nothing by passing blocks about."""
        self._check_wanted()
        if time.monotonic() - self._asked > workers.LOOK_SECONDS:
            self._spare, self._asked = self._client.get_metadata(self._order.topic, False), time.monotonic()
        return self._client if self._spare and threading.current_thread() is self._thread else None

    def threads(self) -> int:
        return self._threads if self.helpers() else 1

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """For tasks of its own, which must be able to have this very thread's place."""
        if not self._seceded:
            secede()
            self._seceded = True
        with workers.working(-1):
            yield

    def note(self, text: str, repeated: bool) -> None:
        self.notes.append((text, is_quiet()))
        if not (repeated or is_quiet()):
            self._tell(note=text)

    @contextmanager
    def bar(self, label: str | None, total: float | None) -> Iterator[Advance]:
        shown, bar = self._order.shows_progress and label is not None and not is_quiet(), uuid4().hex
        untold, told = 0.0, time.monotonic()

        def advance(amount: float) -> None:
            nonlocal untold, told
            self._check_wanted()
            untold += amount
            if shown and time.monotonic() - told > REDRAW_SECONDS:
                self._tell(bar=bar, amount=float(untold))
                untold, told = 0.0, time.monotonic()

        self._check_wanted()
        if shown:
            self._tell(bar=bar, label=label, total=total and float(total))
        try:
            yield advance
        finally:
            if shown:
                self._tell(bar=bar)

    def _tell(self, **message: Any) -> None:
        with suppress(OSError):
            self._worker.log_event(self._order.topic, {"key": self._order.key, **message})

    def _check_wanted(self) -> None:
        """Dask cannot stop a task whose client has gone, so it stops itself."""
        if is_cancelled(self._worker, self._order.key):
            raise ClusterError("The step was cancelled.")
