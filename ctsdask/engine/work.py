"""Many calls of one function, as a Dask graph."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

from dask.optimization import cull
from dask.task_spec import DataNode, Task, TaskRef

from ctsdask.engine.scheduler import as_task, compute, on_cluster, task_slots

# A task costs a cluster about as much as a fifth of a block's work, so one task makes several calls,
# as long as every thread still gets enough tasks for them all to end together.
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

    def results(self, label: str | None = None, part: slice = slice(None)) -> list[Any]:
        arguments, blocks = self.arguments[part], (self.blocks or [])[part]
        step = 1
        if not blocks and on_cluster():
            step = max(1, min(_MOST_CALLS_A_TASK, len(arguments) // (_LEAST_TASKS_A_THREAD * task_slots())))
        token = uuid4().hex
        # The function, with a design matrix bound to it, is in the graph once and goes to each worker once.
        shared, name = f"kernel-{token}", f"{(label or 'ctsdask').replace(' ', '_')}-{token}"
        graph = {**cull(self.graph, blocks)[0], shared: DataNode(shared, _Held(self.function))}
        amounts = {}
        for start in range(0, len(arguments), step):
            key, own = (name, start), arguments[start : start + step]
            inputs = [TaskRef(shared), _Held(own), *map(TaskRef, blocks[start : start + 1])]
            # Otherwise a scheduler would give all of a few tasks to the one worker that has the function.
            graph[key], amounts[key] = Task(key, _calls, *inputs, _data_producer=not blocks), len(own)
        return [result for results in compute(graph, amounts, label) for result in results]


class _Held:
    """Keeps Dask from searching, hashing or calling what it holds."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _calls(function: _Held, arguments: _Held, *block: Any) -> list[Any]:
    return [as_task(function.value, argument, *block) for argument in arguments.value]
