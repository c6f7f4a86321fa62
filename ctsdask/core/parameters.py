"""Reading a function's annotated parameters, checking their values, and documenting them."""

import inspect
import re
import textwrap
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from types import NoneType, SimpleNamespace, UnionType
from typing import Annotated, Any, ForwardRef, Self, Union, get_args, get_origin

from ctsdask.core.errors import InputError
from ctsdask.core.names import as_list, choose, joined
from ctsdask.core.options import Option, Refers, Required

RUN_OPTIONS = ("scheduler", "workers", "quiet")
"""They say where and how an analysis runs, and never change its result."""

_SCALARS = (bool, int, float, str)
_PLAIN = Refers.COLUMN | Refers.LEVEL


@dataclass(frozen=True)
class Parameter:
    """An option as one function takes it."""

    name: str
    type: Any
    """``Any`` where it would need a heavy import."""
    option: Option
    default: Any = None
    required: bool = False
    """By commands and plans."""

    @classmethod
    def of(cls, name: str, annotation: Any, default: Any = None) -> Self:
        declared = annotation if get_origin(annotation) is Annotated else _members(annotation)[0]
        if get_origin(declared) is not Annotated:
            raise TypeError(f"The parameter {name!r} is not declared. Write Annotated[TYPE, Option(HELP)].")
        kind, *extras = get_args(declared)
        option = [each for each in extras if isinstance(each, Option)][-1]
        option = replace(option, help=extras[-1]) if isinstance(extras[-1], str) else option
        required = default is inspect.Parameter.empty or Required in extras
        return cls(name, Any if isinstance(kind, ForwardRef) else kind, option, default, required)

    @property
    def key(self) -> str:
        """Its name in a plan."""
        return self.option.key or self.name

    @property
    def flag(self) -> str:
        return f"--{self.key.replace('_', '-')}"

    @property
    def members(self) -> tuple[Any, ...]:
        """The types that it takes, but for None."""
        return _members(self.type)

    @property
    def scalars(self) -> tuple[Any, ...]:
        """Its types, if it takes just one flag, number or text. Otherwise none."""
        return self.members if all(each in _SCALARS for each in self.members) else ()

    @property
    def help(self) -> str:
        """With the default, unless the sentence speaks of it."""
        text = self.option.help
        shown = type(self.default) in (int, float, str) and "default" not in text
        return f"{text} By default {self.default}." if shown else text

    def checked(self, value: Any) -> Any:
        """``value`` if it is within the bounds, with any choice spelt as it is declared. None is the default."""
        option = self.option
        if value is None:
            return None if self.default is inspect.Parameter.empty else self.default
        if option.choices:
            words = as_list(value) if option.many else [value]
            chosen = [choose(word, option.choices, self.name.replace("_", " ")) for word in words]
            return chosen if option.many else chosen[0]
        if option.bounds:
            low, high = option.bounds
            if not (low <= value and (high is None or value <= high)):
                allowed = f"{low:,} or more" if high is None else f"from {low:,} to {high:,}"
                raise InputError(f"{self.flag} must be {allowed}, not {value}.")
        return value

    def recorded(self, value: Any) -> Any:
        """``value`` for the provenance. None for a default, and for what could name a sample or hold a secret."""
        if self.type is Any or self.option.refers not in _PLAIN or self.name in RUN_OPTIONS:
            return None
        if self.option.many:
            return as_list(value) or None if isinstance(value, str | list | tuple) else None
        value = value.item() if hasattr(value, "item") else value  # NumPy's numbers
        return value if isinstance(value, _SCALARS) and value != self.default else None


class Options(SimpleNamespace):
    """An analysis's options, for the module that does its work: ``Options(locals())``, as its first statement."""

    def __init__(self, arguments: Mapping[str, Any]) -> None:
        _, *names = arguments
        super().__init__(**{name: arguments[name] for name in names if name not in RUN_OPTIONS})

    def given(self, *names: str, but: Iterable[str] = ()) -> dict[str, Any]:
        """Those that are set, as keywords to pass on: of ``names``, or else of all."""
        values = {name: getattr(self, name) for name in names or vars(self) if name not in but}
        # A baseline can be False; any other False is a flag that is off.
        return {k: v for k, v in values.items() if v is not None and (v is not False or k == "baseline")}


def parameters_of(function: Callable[..., Any]) -> list[Parameter]:
    return [Parameter.of(p.name, p.annotation, p.default) for p in inspect.signature(function).parameters.values()]


def documented(docstring: str, parameters: list[Parameter]) -> str:
    """``docstring`` with a section Parameters, in NumPy's style, before its first section."""
    entries = []
    for each in parameters:
        choices = joined((f'``"{choice}"``' for choice in each.option.choices), most=20)
        sentences = [each.help, choices and f"{'Any' if each.option.many else 'One'} of {choices}.", each.option.more]
        entries.append(f"{each.name}\n{_indented(' '.join(filter(None, sentences)))}")
    prose, sections = split_docstring(docstring)
    return "\n\n".join(filter(None, [prose, "\n".join(["Parameters", "----------", *entries]), sections]))


def split_docstring(docstring: str) -> tuple[str, str]:
    """Its opening prose, and its sections."""
    prose, *sections = re.split(r"\n\n(?=\w+\n-{3,}\n)", inspect.cleandoc(docstring), maxsplit=1)
    return prose, "".join(sections)


@cache  # Most options recur, and --help waits for all of them.
def _indented(text: str) -> str:
    return textwrap.indent(textwrap.fill(text, 108, break_on_hyphens=False), "    ")


def _members(kind: Any) -> tuple[Any, ...]:
    """The types of a union, but for None."""
    members = get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)
    return tuple(each for each in members if each is not NoneType)
