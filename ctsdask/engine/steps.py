"""A step: a whole piece of work, such as an ingest or an analysis with its saving, done by one worker.

The worker writes all that is large. The last small write, which publishes, is left to the client with
``on_client``. Dask may run a task twice or lose it midway, but the client gets one outcome or none.
"""

import inspect
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial, wraps
from typing import Any, ParamSpec, TypeVar

from ctsdask.core.errors import CtsdaskError
from ctsdask.core.notes import as_typed, spelling
from ctsdask.core.parameters import RUN_OPTIONS
from ctsdask.engine.scheduler import OutOfReach, current_host, on_this_machine, running, say_once, step_client
from ctsdask.engine.source import is_in_memory
from ctsdask.engine.work import Work
from ctsdask.files.location import FilePath
from ctsdask.files.reach import in_full, with_full_paths

P = ParamSpec("P")
T = TypeVar("T")
Item = TypeVar("Item")
Downloads = list[Callable[[], Any]]

_lacking: ContextVar[Downloads | None] = ContextVar("lacking", default=None)


class Step:
    """Pass each argument that may name files through ``reading`` or ``writing``, and then ``run`` it.

    Without a cluster, or within another step, all three do no more than a plain call would.
    """

    def __init__(self, name: str, movable: bool = True) -> None:
        """One that is not ``movable`` has its data here, or is too small to be worth a task."""
        self.name = name
        self._client = step_client() if movable else None
        self._reads: dict[str, str] = {}
        self._writes: dict[str, str] = {}

    def reading(self, value: Any, names_too: bool = False) -> Any:
        """With ``names_too``, it may also hold names of columns, clocks or the like."""
        return value if self._client is None else with_full_paths(value, self._reads, names_too)

    def writing(self, path: FilePath | None) -> Any:
        if self._client is None or path is None:
            return path
        self._writes[in_full(path)] = str(path)
        return in_full(path)

    def run(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        if self._client is None:
            return function(*args, **kwargs)
        from ctsdask.engine.sending import send

        typed = {full: path for full, path in (self._reads | self._writes).items() if full != path}
        work = partial(_speaking_as_typed, typed, partial(function, *args, **kwargs))
        try:
            return send(self._client, self.name, work, list(self._reads), list(self._writes))
        except OutOfReach as why:
            say_once(self.name, f"{self.name} runs on this machine, since {why}")
        with on_this_machine():
            return work()


def _speaking_as_typed(typed: dict[str, str], work: Callable[[], T]) -> T:
    with spelling(typed):
        try:
            return work()
        except CtsdaskError as error:
            error.args = (as_typed(str(error)),)
            raise


def as_step(*options: str) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Makes a step of a function that writes its first argument to ``to``. The ``options`` may name files too."""

    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        signature = inspect.signature(function)
        first = next(iter(signature.parameters))

        @wraps(function)
        def run(*args: P.args, **kwargs: P.kwargs) -> T:
            given = signature.bind(*args, **kwargs).arguments
            with running(**{name: given.pop(name) for name in RUN_OPTIONS if name in given}):
                if step_client() is None or given["to"] is None or is_in_memory(given[first]):
                    return function(**given)  # type: ignore[call-arg]
                step = Step(function.__name__)
                given |= {name: step.reading(given[name], names_too=True) for name in options if name in given}
                given |= {first: step.reading(given[first]), "to": step.writing(given["to"])}
                return step.run(run, **given)  # type: ignore[call-arg]

        return run

    return decorate


def shared_out(function: Callable[[Item], T], items: list[Item], label: str) -> Iterable[T]:
    """``function(item)`` for each item: in a step, by any workers that are idle; elsewhere one by one, as asked for."""
    if current_host():
        with suppress(CtsdaskError):  # Another worker may not reach what this one does.
            done = Work(partial(_with_lacking, function), items).results(label)
            for download in (download for _, downloads in done for download in downloads):
                lacking(download)
            return [value for value, _ in done]
    return map(function, items)


def _with_lacking(function: Callable[[Item], T], item: Item) -> tuple[T, Downloads]:
    with failed_downloads() as downloads:
        return function(item), downloads


def on_client(function: Callable[P, Any], /, *args: P.args, **kwargs: P.kwargs) -> None:
    """Call it now; or, from a worker, have the client call it when the step is over, even if that then fails."""
    if host := current_host():
        host.for_client.append(partial(function, *args, **kwargs))
    else:
        function(*args, **kwargs)


def lacking(download: Callable[P, Any], /, *args: P.args, **kwargs: P.kwargs) -> None:
    """Say that this has failed. Work may go on without the file, so a client that can get it does the step again."""
    if (downloads := _lacking.get()) is not None:
        downloads.append(partial(download, *args, **kwargs))


@contextmanager
def failed_downloads() -> Iterator[Downloads]:
    downloads: Downloads = []
    token = _lacking.set(downloads)
    try:
        yield downloads
    finally:
        _lacking.reset(token)
