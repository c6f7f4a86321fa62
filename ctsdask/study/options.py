"""Checking an analysis's table in a plan against the options that the analysis declares."""

from collections.abc import Iterable, Mapping
from typing import Any, get_args, get_origin

from pydantic import TypeAdapter, ValidationError

from ctsdask.core.errors import InputError
from ctsdask.core.names import joined, suggestion
from ctsdask.core.options import Refers
from ctsdask.core.parameters import Parameter
from ctsdask.core.registry import Declared
from ctsdask.study.plan import Mistakes

_TABLE = dict[str, str | list[str]]
_FORMS: dict[Any, str] = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text in quotes",
    list[int]: "a list of whole numbers",
    list[float]: "a list of numbers",
    list[str]: "a list of texts",
    _TABLE: "a table of texts",
}
"""The types that a plan can write, and how a message calls them."""
_ADAPTERS: dict[Any, TypeAdapter[Any]] = {form: TypeAdapter(form) for form in _FORMS}


def valid_options(analysis: Declared, table: dict[str, Any], place: str, mistakes: Mistakes) -> dict[str, Any]:
    """The options of ``table`` that are in order, by their names in Python. The others are added to ``mistakes``."""
    declared, options = analysis.plan_options, {}
    for key, parameter in declared.items():
        if parameter.required and key not in table:
            mistakes.add(place, f"It needs {key!r}.")
    for key, value in table.items():
        try:
            if key not in declared:
                known = ["run", "cohorts", *["of"] * bool(analysis.of), *declared]
                raise InputError(f"There is no such option. {suggestion(key, known)}")
            _check_value(declared[key], value)
            options[declared[key].name] = value
        except InputError as error:
            mistakes.add(f"{place}.{key}", error)
    return options


def _check_value(parameter: Parameter, value: Any) -> None:
    """Refuse a value that is not of the option's type, among its choices and within its bounds."""
    forms = _forms(parameter)
    if not any(_is_of(form, value) for form in forms):
        wanted = joined(_FORMS[form] for form in forms).replace(" and ", " or ")
        raise InputError(f"It takes {wanted}, not {value!r}.")
    if value in ("", [], {}) and not parameter.scalars:
        raise InputError(f"It is empty. Fill it in, or leave {parameter.key} out.")
    parameter.checked(value)


def referring(analysis: Declared, refers: Refers) -> list[Parameter]:
    """The analysis's options in a plan that can refer to this."""
    return [each for each in analysis.plan_options.values() if refers in each.option.refers]


def conditions(value: Any) -> list[str]:
    """One condition, a list of them or a table of columns' levels, as a list."""
    if isinstance(value, dict):
        return [f"{name}={levels if isinstance(levels, str) else ','.join(levels)}" for name, levels in value.items()]
    return [value] if isinstance(value, str) else list(value)


def _forms(parameter: Parameter) -> list[Any]:
    """The part of an option's declared type that a plan can write."""
    option = parameter.option
    if option.refers & (Refers.COHORTS | Refers.INPUTS | Refers.FRACTIONS | Refers.CONDITIONS):
        return [str, list[str], _TABLE]
    if parameter.type is Any:  # It has heavy members, which a plan gives by name.
        return [str, *[list[str]] * bool(option.many), *[_TABLE] * (option.refers in Refers.LABEL)]
    written = {_written(member) for member in parameter.members}
    return [form for form in _FORMS if form in written]


def _written(member: Any) -> Any:
    """How a plan writes one member of a union: any mapping as a table, any sequence as a list, and a path as text."""
    origin = get_origin(member) or member
    if member in _FORMS:
        return member
    if not (isinstance(origin, type) and issubclass(origin, Iterable)):
        return str
    if issubclass(origin, Mapping):
        return _TABLE
    lists: dict[Any, Any] = {int: list[int], float: list[float]}
    return lists.get(next(iter(get_args(member)), str), list[str])


def _is_of(form: Any, value: Any) -> bool:
    try:
        _ADAPTERS[form].validate_python(value, strict=True)
    except ValidationError:
        return False
    return True
