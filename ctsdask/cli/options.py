"""Click's options, from declared ones and for the commands that are no analysis."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import click

from ctsdask.core.options import Quiet, Scheduler, Workers
from ctsdask.core.parameters import RUN_OPTIONS, Parameter

Decorator = Callable[[Any], Any]


def together(*decorators: Decorator) -> Decorator:
    def apply(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def _joined(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> str | None:
    return ",".join(values) or None


def list_option(flag: str, metavar: str, help: str) -> Decorator:
    """Takes a comma-separated list, and may be repeated."""
    return click.option(flag, metavar=metavar, multiple=True, callback=_joined, help=help)


def choice(*names: str) -> click.Choice[str]:
    return click.Choice(names, case_sensitive=False)


def declared(parameter: Parameter, flags: Mapping[str, str]) -> Decorator:
    """A command's option for a function's parameter. ``flags`` has those of the other parameters."""
    option, names = parameter.option, (parameter.flag, parameter.name)
    text = with_flags(parameter.help, flags) + " Repeatable." * (option.many == "repeat")
    shared: dict[str, Any] = {"help": text, "required": parameter.required, "hidden": not option.in_help}
    if parameter.scalars == (bool,):
        return click.option(*names, is_flag=True, **shared)
    if option.many == "list":
        metavar = option.metavar or f"{'|'.join(option.choices)},..."
        return click.option(*names, metavar=metavar, multiple=True, callback=_joined, **shared)
    kind = choice(*option.choices) if option.choices else parameter.scalars[0] if len(parameter.scalars) == 1 else str
    return click.option(*names, metavar=option.metavar, type=kind, multiple=option.many == "repeat", **shared)


def borrowed(**aliases: Any) -> Decorator:
    """Options of the analyses, for a command that is none."""
    return together(*(declared(Parameter.of(name, alias), {}) for name, alias in aliases.items()))


def with_flags(text: str, flags: Mapping[str, str]) -> str:
    """A docstring's text for the terminal, where a parameter is known by its flag."""
    return re.sub(r"``(.+?)``", lambda match: flags.get(match[1], match[1]), text)


store = click.argument("store")
out = click.option("--out", metavar="FILE", help="Write a table: .csv, .tsv or .parquet.")
plot = click.option("--plot", metavar="FILE", help="Draw a figure: .png, .pdf or .svg.")
quiet = borrowed(quiet=Quiet)
running = borrowed(scheduler=Scheduler, workers=Workers, quiet=Quiet)


def given(options: dict[str, Any]) -> dict[str, Any]:
    """Those that the user gave. The defaults are the library's, and stand only there."""
    return {key: value for key, value in options.items() if value is not None and value is not False and value != ()}


def take_running(options: dict[str, Any]) -> dict[str, Any]:
    """Moves those of ``running`` out of ``options``."""
    return given({key: options.pop(key, None) for key in RUN_OPTIONS})
