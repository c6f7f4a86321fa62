"""Many calls of one function, as a Dask graph."""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import isqrt
from typing import Any
from uuid import uuid4

from dask.optimization import cull
from dask.task_spec import DataNode, Task, TaskRef

from ctsdask.engine.dask_internals import reading_task
from ctsdask.engine.progress import progress
from ctsdask.engine.scheduler import as_task, compute, current_host, in_task, on_cluster, task_slots

_MOST_CALLS_A_TASK = 8
_LEAST_TASKS_A_THREAD = 8


@dataclass(frozen=True)
class Work:
    """``function(argument)`` for each argument, or ``function(argument, block)`` where there are ``blocks``."""

    function: Callable[..., Any]
    arguments: list[Any]
    graph: dict[Any, Any] = field(default_factory=dict)
    blocks: list[Any] | None = None
    """A key of ``graph`` for each argument."""
    is_scan: bool = False
    """Each call reads one block, and so is known to be short."""

    def results(self, label: str | None = None, part: slice = slice(None)) -> list[Any]:
        found: dict[int, Any] = {}
        self.deliver(found.__setitem__, label, part)
        return [found[number] for number in range(len(found))]

    def deliver(self, receive: Callable[[int, Any], None], label: str | None = None, part: slice = slice(None)) -> None:
        """``receive(number of the call, result)`` as each is done, in any order. None is kept."""
        start, stop, _ = part.indices(len(self.arguments))
        with progress(None if in_task() else label, stop - start) as advance:
            own = 0
            # A step makes its own calls until the cluster has threads to spare, and then shares out the rest.
            while self.blocks is None and current_host() and own < stop - start:
                if start + own + 1 < stop and on_cluster():
                    break
                receive(own, as_task(self.function, self.arguments[start + own]))
                advance(1)
                own += 1
            graph, keys = self._tasks(label, slice(start + own, stop))

            def finished(key: tuple[str, int], results: list[Any]) -> None:
                for number, result in enumerate(results, own + key[1]):
                    receive(number, result)
                advance(len(results))
                results.clear()  # Dask's local schedulers hold each task's value to the end.

            compute(graph, keys, finished)

    def then(self, combine: Callable[[list[Any]], Any], function: Callable[..., Any], arguments: list[Any]) -> "Work":
        """``function(argument, combine(these results))`` for each argument. These results stay with the workers."""
        graph, keys = self._tasks("read", slice(None))
        key = f"combine-{uuid4().hex}"
        graph[key] = Task(key, _combined, _Held(combine), *map(TaskRef, keys))
        return Work(function, arguments, graph, [key] * len(arguments))

    def _tasks(self, label: str | None, part: slice) -> tuple[dict[Any, Any], list[Any]]:
        """The graph, and the keys of the results. Each ends in the number of its first call."""
        arguments, blocks = self.arguments[part], (self.blocks or [])[part]
        step = self._calls_a_task(len(arguments)) if not blocks and on_cluster() else 1
        token = uuid4().hex
        # The function, with a design matrix bound to it, is in the graph once and goes to each worker once.
        shared, name = f"kernel-{token}", f"{(label or 'ctsdask').replace(' ', '_')}-{token}"
        unmade = [key for key in blocks if key in self.graph]  # The others are persisted on the cluster.
        graph = {**cull(self.graph, unmade)[0], shared: DataNode(shared, _Held(self.function))}
        keys = []
        for start in range(0, len(arguments), step):
            key, own = (name, start), arguments[start : start + step]
            inputs = [TaskRef(shared), _Held(own), *map(TaskRef, blocks[start : start + 1])]
            graph[key] = Task(key, _calls, *inputs) if blocks else reading_task(key, _calls, *inputs)
            keys.append(key)
        return graph, keys

    def _calls_a_task(self, calls: int) -> int:
        """A task costs a cluster about an eighth of a block's work, so one task makes several calls."""
        # As many as still leave each thread enough tasks for all to end together.
        step = max(1, min(_MOST_CALLS_A_TASK, calls // (_LEAST_TASKS_A_THREAD * task_slots())))
        # With threads to spare, the scheduler's calls / (8 step) and one task's step are least in sum at this root.
        return max(step, isqrt(calls // 8)) if self.is_scan else step


class _Held:
    """Keeps Dask from searching, hashing or calling what it holds."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _calls(function: _Held, arguments: _Held, *block: Any) -> list[Any]:
    return [as_task(function.value, argument, *block) for argument in arguments.value]


def _combined(combine: _Held, *results: list[Any]) -> Any:
    return as_task(combine.value, [result for each in results for result in each])
