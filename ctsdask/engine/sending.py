"""The client's side of a step: sending it, showing its notes and progress, and finishing it."""

import io
import queue
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, TypeVar
from uuid import uuid4
from weakref import WeakKeyDictionary

from distributed import Client

from ctsdask.core.errors import DownloadError, StoreError
from ctsdask.core.notes import collecting, note
from ctsdask.engine import cluster, workers
from ctsdask.engine.hosting import Order, Outcome, carry_out
from ctsdask.engine.progress import Advance, progress, shows_progress
from ctsdask.engine.scheduler import OutOfReach
from ctsdask.files.location import Location
from ctsdask.files.overwriting import known_of, learn, mark_read
from ctsdask.files.paths import place_of
from ctsdask.files.reach import appearance, marker_for

T = TypeVar("T")

_MOST_BYTES = 2**27  # A cohort's CpGs with their annotation are less. More is data, which goes block by block.
_PIECE_BYTES = 2**23  # Dask warns of a larger task.


def send(client: Client, name: str, work: Callable[[], T], reads: list[str], writes: list[str]) -> T:
    """Raises ``OutOfReach``, with nothing published, where a worker cannot do it."""
    pieces, outputs = _packed(work), [Location.as_given(path) for path in writes]
    inputs = {place: appearance(place) for place in dict.fromkeys(map(place_of, reads))}
    for place in inputs:
        mark_read(place)
    with ExitStack() as stack:
        try:
            markers = [stack.enter_context(marker_for(path)) for path in writes]
        except StoreError:
            raise OutOfReach("the place for its output is read-only.") from None
        stack.enter_context(workers.checked(client))
        line = _line_of(client)
        order = Order(
            key=f"{name.replace(' ', '_')}-{uuid4().hex}",
            topic=line.topic,
            inputs=inputs,
            markers=markers,
            outputs=outputs,
            known=known_of(outputs),
            shows_progress=shows_progress(),
        )
        with line.open(client, order.key) as messages:
            held = pieces if len(pieces) == 1 else [client.submit(bytes, piece, pure=False) for piece in pieces]
            future = client.submit(carry_out, order, *held, key=order.key)
            stack.callback(future.release)
            outcome = _awaited(client, line, future, messages)
    failed = isinstance(outcome.error, DownloadError) and not outcome.for_client
    if any(map(_succeeds, outcome.lacking)) if outcome.lacking else failed:
        raise OutOfReach("a worker cannot download a file that it needs. Give the workers a CTSDASK_MIRROR.")
    for text, quiet in outcome.notes:
        _note(text, quiet)
    learn(outcome.known)
    for action in outcome.for_client:
        action()
    if outcome.error is not None:
        raise outcome.error
    return outcome.value


def _succeeds(download: Callable[[], Any]) -> bool:
    with suppress(DownloadError):
        download()
        return True
    return False


def _packed(work: Callable[[], Any]) -> list[bytes]:
    class Bounded(io.BytesIO):
        def write(self, content: Any) -> int:
            if self.tell() + memoryview(content).nbytes > _MOST_BYTES:
                raise OutOfReach("its data is in this process's memory.")
            return super().write(content)

    try:
        stores = cluster.stores_in(work, file := Bounded(), whole=True)
    except OutOfReach:
        raise
    except Exception as error:  # Anything can fail to be pickled, in any way.
        raise OutOfReach(f"it cannot be sent to a worker ({type(error).__name__}).") from None
    packed = zlib.compress(cluster.pickled(list(stores.values())) + file.getvalue(), 1)
    return [packed[start : start + _PIECE_BYTES] for start in range(0, len(packed), _PIECE_BYTES)]


class _Line:
    """Between one client and its steps. They send it messages, and it tells them whether threads are to spare."""

    def __init__(self, client: Client) -> None:
        self.topic = f"ctsdask-{client.id}"
        self._lock = threading.Lock()
        self._steps: dict[str, queue.SimpleQueue[Any]] = {}
        self._spare: bool | None = None
        client.subscribe_topic(self.topic, self._deliver)

    def _deliver(self, event: tuple[float, Any]) -> None:
        if messages := self._steps.get(event[1]["key"]):
            messages.put(event[1])

    @contextmanager
    def open(self, client: Client, key: str) -> Iterator[queue.SimpleQueue[Any]]:
        self._steps[key] = queue.SimpleQueue()
        try:
            self.update(client)
            yield self._steps[key]
        finally:
            del self._steps[key]

    def update(self, client: Client) -> None:
        with self._lock:
            spare = len(self._steps) < workers.thread_total(client)
            if spare != self._spare:
                client.set_metadata(self.topic, spare)
                self._spare = spare


_lines: WeakKeyDictionary[Client, _Line] = WeakKeyDictionary()
_lock = threading.Lock()


def _line_of(client: Client) -> _Line:
    with _lock:
        if client not in _lines:
            _lines[client] = _Line(client)
        return _lines[client]


def _awaited(client: Client, line: _Line, future: Any, messages: queue.SimpleQueue[Any]) -> Outcome:
    future.add_done_callback(lambda _: messages.put(None))
    bars: dict[str, tuple[ExitStack, Advance]] = {}
    with ExitStack() as stack:
        while not future.done():
            message = None
            with suppress(queue.Empty):
                message = messages.get(timeout=workers.LOOK_SECONDS)
            if message is None:
                workers.watch(client)
                line.update(client)
            elif "note" in message:
                _note(message["note"], quiet=False)
            elif "label" in message:
                own = stack.enter_context(ExitStack())
                bars[message["bar"]] = own, own.enter_context(progress(message["label"], message["total"]))
            elif "amount" in message:
                bars[message["bar"]][1](message["amount"])
            else:
                bars.pop(message["bar"])[0].close()
    return future.result()


def _note(text: str, quiet: bool) -> None:
    """One that has already come as a message is not shown again."""
    with collecting(quiet):
        note(text)
