"""Writes docs/reference.md from the commands and the public functions: ``python -m tools.reference``."""

import inspect
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

import ctsdask
from ctsdask.cli import cli
from ctsdask.core.parameters import RUN_OPTIONS, split_docstring
from ctsdask.core.registry import Declared, analyses

PAGE = Path(__file__).parents[1] / "docs" / "reference.md"

_SHARED_FROM = 3  # commands that have the very same option
_HEAD = """# Reference

[Commands](#commands), [Python](#python) and [figures](#figures). `python -m tools.reference` writes this page.
"""
_PYTHON = """All are in `ctsdask`, which the examples import as `cts`. An analysis takes its command's options as
keywords: `--age-model` is `age_model`, and a list can be a Python list. `scheduler`, `workers` and `quiet` are as in
[`running`](#running). These keywords have more to them:
"""


def reference() -> str:
    public = {name: getattr(ctsdask, name) for name in ctsdask.__all__}
    plots = {name: getattr(ctsdask.plots, name) for name in ctsdask.plots.__all__}
    parts = [_HEAD, "## Commands\n", *_commands(), "## Python\n"]
    parts += [_PYTHON, _table("Keyword", _in_python())]
    errors = {name: each for name, each in public.items() if inspect.isclass(each) and issubclass(each, Exception)}
    for name, each in public.items():
        if callable(each) and name not in errors:
            text = _analysis(analyses()[name]) if name in analyses() else _prose(each)
            parts += [f"### {name}\n", f"`{_call(name, each)}`\n", text]
    parts += ["### Errors\n", _table("Class", {name: _prose(each) for name, each in errors.items()})]
    parts += ["## Figures\n", "All are in `ctsdask.plots`.\n"]
    parts.append(_table("Function", {_call(name, each): _opening(each) for name, each in plots.items()}))
    return "\n".join(parts)


def _commands() -> Iterator[str]:
    contexts = list(_leaves(click.Context(cli, info_name="ctsdask")))
    options = [_options(context) for context in contexts]
    counts = Counter(record for records in options for record in records.items())
    shared: dict[str, str] = {}
    for (flag, text), count in counts.most_common():
        if count >= _SHARED_FROM:
            shared.setdefault(flag, text)
    yield "### Shared options\n"
    yield _table("Option", shared)
    for context, records in zip(contexts, options, strict=True):
        arguments = [piece for each in context.command.params for piece in each.get_usage_pieces(context)]
        yield f"### {' '.join([context.command_path, *arguments])}\n"
        yield _markdown(inspect.cleandoc(context.command.help or ""))
        if own := {flag: text for flag, text in records.items() if shared.get(flag) != text}:
            yield _table("Option", own)
        if common := [f"`{flag.split()[0]}`" for flag in records if flag not in own]:
            yield f"Shared options: {', '.join(common)}.\n"


def _options(context: click.Context) -> dict[str, str]:
    records = (each.get_help_record(context) for each in context.command.params if isinstance(each, click.Option))
    return dict(filter(None, records))


def _leaves(context: click.Context) -> Iterator[click.Context]:
    group = context.command
    if not isinstance(group, click.Group):
        yield context
        return
    for name in group.list_commands(context):
        if command := group.get_command(context, name):
            yield from _leaves(click.Context(command, context, name))


def _in_python() -> dict[str, str]:
    """What the analyses' docstrings add to the help of each option."""
    users: dict[tuple[str, str], list[str]] = {}
    for analysis in analyses().values():
        for name, parameter in analysis.options.items():
            if parameter.option.more and name not in RUN_OPTIONS:
                users.setdefault((name, parameter.option.more), []).append(analysis.name)
    rows: dict[str, str] = {}
    for (name, more), names in sorted(users.items()):
        everywhere = len(names) == sum(name in analysis.options for analysis in analyses().values())
        rows[name] = f"{rows.get(name, '')} {'' if everywhere else 'In ' + ', '.join(names) + ':'} {_markdown(more)}"
    return rows


def _analysis(analysis: Declared) -> str:
    """Its command's entry has the rest."""
    docstring = split_docstring(analysis.function.__doc__ or "")[1]
    after_parameters = split_docstring(docstring)[1]
    renamed = [f" ``{each.name}`` is ``{each.flag}``." for each in analysis.options.values() if each.option.key]
    subject = f"``{analysis.subject.name}``: {analysis.subject.help}{''.join(renamed)}"
    return _markdown(f"{subject}\n\n{after_parameters}")


def _call(name: str, function: Any) -> str:
    """Its signature without types."""
    parameters = [each.replace(annotation=each.empty) for each in inspect.signature(function).parameters.values()]
    return f"{name}{inspect.Signature(parameters)}"


def _prose(thing: Any) -> str:
    return _markdown(inspect.getdoc(thing) or "")


def _opening(thing: Any) -> str:
    return _markdown(split_docstring(thing.__doc__ or "")[0])


def _markdown(docstring: str) -> str:
    """A docstring in NumPy's style, as Markdown."""
    docstring, _, example = docstring.partition("Examples\n--------\n")
    example = example and f"\n```text\n{example}\n```\n"
    text = re.sub(r"``(.+?)``", r"`\1`", docstring, flags=re.DOTALL)
    text = re.sub(r"^(\S.*)\n((?:    .*\n?)+)", _item, text, flags=re.MULTILINE)
    text = re.sub(r"^Parameters\n-+\n", "", text, flags=re.MULTILINE)
    text = re.sub(r"^(\w+)\n-{3,}\n", r"**\1.** ", text, flags=re.MULTILINE).replace(".** - ", ".**\n\n- ")
    return re.sub(r"docs/([\w-]+\.md)", r"[\1](\1)", text).strip() + "\n" + example


def _item(match: re.Match[str]) -> str:
    return f"- `{match[1]}`: {' '.join(match[2].split())}\n"


def _table(heading: str, rows: dict[str, str]) -> str:
    cells = [(f"`{key}`", " ".join(text.split())) for key, text in rows.items()]
    lines = [" | ".join(cell.replace("|", "\\|") for cell in row) for row in [(heading, "Meaning"), *cells]]
    lines.insert(1, "--- | ---")
    return "".join(f"| {line} |\n" for line in lines)


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
