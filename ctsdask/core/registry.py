"""The analyses. Each is declared once, and its command, plan keys, reference entry and section follow from that."""

import inspect
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property, wraps
from importlib import import_module
from typing import Any, NamedTuple, ParamSpec, TypeVar

from ctsdask.core.parameters import RUN_OPTIONS, Parameter, documented, parameters_of

P = ParamSpec("P")
R = TypeVar("R")


class Takes(Enum):
    """An analysis's first argument."""

    COHORT = auto()
    """One cohort, in whose store a command saves the result."""
    COHORTS = auto()
    """Several cohorts together."""
    RESULT = auto()
    RESULTS = auto()


class Gives(Enum):
    """What an analysis returns, as far as other analyses and commands care."""

    FINDINGS = auto()
    FRACTIONS = auto()
    AGES = auto()
    CPG_EFFECTS = auto()
    EFFECTS = auto()
    """Effects on anything but CpGs."""
    POOLED = auto()
    """Effects over two or more cohorts, for which their summaries are enough."""
    PINPOINTED = auto()
    """Each cell type's posterior effect by CpG. Its hits can be followed up, but it is never pooled."""
    CLOCK = auto()
    DATASET = auto()
    """Any other result."""


@dataclass(frozen=True)
class Output:
    """Something more that an analysis's command can write: a table, or else a folder."""

    name: str
    help: str
    table: Callable[[Any], Any] | None = None
    """From the result to the part of it to write."""
    folder: str | None = None
    """The ``module:function`` that takes the result and a folder, and returns the names of what it wrote there."""


class PlannedStep(NamedTuple):
    """A step of a plan, for an analysis to find its own kinds of mistake in."""

    options: dict[str, Any]
    inputs: list[str]
    """The cohorts of the results that it takes."""
    source: str
    """The step that gives those results."""
    source_options: dict[str, Any]


@dataclass(frozen=True)
class Analysis:
    """A declaration. Used as a decorator, under the name ``analysis``, it registers the function below it."""

    takes: Takes
    gives: Gives
    of: tuple[Gives, ...] = ()
    """For an analysis of results: those that it can take."""
    cites: tuple[str, ...] = ()
    chapter: str | None = None
    """The heading in the report under which its results go."""
    display: str | Callable[..., Any] | None = None
    """What makes its section: a function, or the name of one in the field's ``display.py``. By default a table."""
    plot: str | None = None
    """The function of ``ctsdask.plots`` that ``--plot`` draws."""
    outputs: tuple[Output, ...] = ()
    failure: Callable[[Any], str | None] | None = None
    """Says why a result is of no use. The command then ends with that error, after saving it."""
    saved_beside: bool = False
    """For an analysis of one result: where it is given a store, its command saves there, as for a cohort."""
    held_out: bool = False
    """Unless told its cohorts, a plan runs it in those that its clocks were not trained on."""
    plan_mistakes: Callable[[PlannedStep], Iterable[str]] | None = None
    """Its own rules for a step of a plan, beyond those of its options."""

    def __call__(self, function: Callable[P, R]) -> Callable[P, R]:
        signature, parameters = inspect.signature(function), parameters_of(function)
        if lacking := set(RUN_OPTIONS) - signature.parameters.keys():
            raise TypeError(f"The analysis {function.__name__} must take {', '.join(sorted(lacking))}.")

        @wraps(function)
        def run(*args: P.args, **kwargs: P.kwargs) -> R:
            given = [each for each in parameters[1:] if each.name in kwargs]
            keywords: Any = kwargs | {each.name: each.checked(kwargs[each.name]) for each in given}
            recorded = {each.name: each.recorded(keywords[each.name]) for each in given}
            bound = signature.bind(*args, **keywords).arguments
            subject = bound.pop(parameters[0].name)
            outer = _call.set((function.__name__, recorded))
            try:
                return resolve("methods.directing:direct")(declared, function, subject, bound)
            finally:
                _call.reset(outer)

        # help() shows the defaults alone; the types are for mypy and editors, which read the source.
        plain = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
        vars(run)["__signature__"] = inspect.Signature(plain)
        run.__annotations__ = {each.name: each.type for each in parameters}
        run.__doc__ = documented(function.__doc__ or "", parameters)
        declared = _declared[function.__name__] = Declared(**vars(self), function=run, parameters=tuple(parameters))
        return run


@dataclass(frozen=True, kw_only=True)
class Declared(Analysis):
    """A declaration with its function."""

    function: Callable[..., Any]
    parameters: tuple[Parameter, ...]

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def subject(self) -> Parameter:
        """The first argument."""
        return self.parameters[0]

    @cached_property
    def options(self) -> dict[str, Parameter]:
        """The keywords, by their names in Python."""
        return {each.name: each for each in self.parameters[1:]}

    @cached_property
    def plan_options(self) -> dict[str, Parameter]:
        """By their keys in a plan."""
        return {each.key: each for each in self.options.values() if each.option.in_plans}

    def display_function(self) -> Callable[..., Any] | None:
        """Imported only now, since it is heavy."""
        if not isinstance(self.display, str):
            return self.display
        return getattr(import_module(f"{self.function.__module__.rpartition('.')[0]}.display"), self.display)


analysis = Analysis

_declared: dict[str, Declared] = {}
_call: ContextVar[tuple[str, dict[str, Any]] | None] = ContextVar("call", default=None)


def analyses() -> dict[str, Declared]:
    """By name, in the order of a study. Those declared outside the package come last."""
    modules = [import_module(f"ctsdask.methods.{field}.analyses").__name__ for field in resolve("methods:FIELDS")]
    order = {module: place for place, module in enumerate(modules)}
    return dict(sorted(_declared.items(), key=lambda item: order.get(item[1].function.__module__, len(order))))


def recorded_options(name: str) -> dict[str, Any]:
    """The plain options of the call of this analysis that is under way, so that none can miss its provenance."""
    called, options = _call.get() or (None, {})
    return {key: value for key, value in options.items() if called == name and value is not None}


def resolve(path: str) -> Any:
    """``module:name`` within the package, imported late."""
    module, _, name = path.partition(":")
    return getattr(import_module(f"ctsdask.{module}"), name)
