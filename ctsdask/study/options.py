"""Checking an analysis's table against the function that it calls."""

from types import NoneType
from typing import Any, get_args

from pydantic import TypeAdapter, ValidationError

from ctsdask.core.names import as_list, find_name, suggestion
from ctsdask.study.kinds import CHOICES, Kind
from ctsdask.study.plan import Mistakes

_SIMPLE = {bool: "true or false", int: "a whole number", float: "a number", str: "text in quotes"}
_NAMES = TypeAdapter(str | list[str] | dict[str, str | list[str]])
_LISTS = ("measure", "allow", "direction")


def valid_options(kind: Kind, table: dict[str, Any], place: str, mistakes: Mistakes) -> dict[str, Any]:
    """Those that are in order. Conditions become a list."""
    for name in kind.required:
        if name not in table:
            mistakes.add(place, f"It needs {name!r}.")
    if str(table.get("features")).casefold() == "dmct":
        for name in {"cell_type", "fractions"} - table.keys():
            mistakes.add(place, f"To train on DMCTs it needs {name!r}.")
    options = {}
    for name, value in table.items():
        if name not in kind.options:
            problem = f"There is no such option. {suggestion(name, ['run', 'cohorts', *kind.options])}"
        else:
            problem = _wrong_type(kind.options[name], value, name) or _wrong_choice(name, value)
        if problem:
            mistakes.add(f"{place}.{name}", problem)
        elif name in ("where", "select_where"):
            options[name] = conditions(value)
        else:
            options[name] = value
    return options


def conditions(value: Any) -> list[str]:
    if isinstance(value, dict):
        return [f"{name}={levels if isinstance(levels, str) else ','.join(levels)}" for name, levels in value.items()]
    return [value] if isinstance(value, str) else list(value)


def _wrong_type(hint: Any, value: Any, name: str) -> str:
    types = [each for each in get_args(hint) or [hint] if each is not NoneType]
    if hint is object:
        types = list(_SIMPLE)
    if set(types) <= _SIMPLE.keys():
        if type(value) in types or (type(value) is int and float in types):
            return ""
        return f"It takes {' or '.join(_SIMPLE[each] for each in types)}, not {value!r}."
    try:
        _NAMES.validate_python(value, strict=True)
    except ValidationError:
        return f"It takes text in quotes, or a list of such, not {value!r}."
    return "" if value else f"It is empty. Fill it in, or leave {name} out."


def _wrong_choice(name: str, value: Any) -> str:
    given = [] if name not in CHOICES else as_list(value) if name in _LISTS else [value]
    unknown = next((each for each in given if not find_name(each, CHOICES[name])), None)
    return "" if unknown is None else f"There is no {unknown!r}. {suggestion(unknown, list(CHOICES[name]))}"
