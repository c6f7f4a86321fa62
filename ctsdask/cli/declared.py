"""The command of an analysis, built from its declaration."""

from collections.abc import Iterator
from functools import partial
from pathlib import PurePath
from typing import Any

import click

import ctsdask as cts
from ctsdask.cli import options, outputs
from ctsdask.core.errors import InputError
from ctsdask.core.parameters import RUN_OPTIONS, split_docstring
from ctsdask.core.registry import Declared, Gives, Takes, resolve


def command_of(analysis: Declared) -> click.Command:
    several = analysis.takes in (Takes.COHORTS, Takes.RESULTS)
    flags = {name: each.flag for name, each in analysis.options.items()}
    own = [options.declared(each, flags) for name, each in analysis.options.items() if name not in RUN_OPTIONS]
    return options.together(
        click.command(
            analysis.name,
            cls=outputs.Writing,
            help=options.with_flags(split_docstring(analysis.function.__doc__ or "")[0], flags),
            files=[output.name for output in analysis.outputs if output.table],
        ),
        click.argument("subject", metavar=analysis.subject.option.metavar, nargs=-1 if several else 1, required=True),
        *own,
        *_result_options(analysis),
        options.running,
    )(partial(_run, analysis))


def _result_options(analysis: Declared) -> Iterator[options.Decorator]:
    """Those that say where the result goes."""
    if analysis.gives is Gives.FINDINGS:
        yield click.option("--json", "as_json", is_flag=True, help="Print the findings as JSON, with their samples.")
        yield click.option("--strict", is_flag=True, help="Exit with 1 if there is a problem.")
        yield click.option("--out", metavar="FILE", help="Write what was measured of each sample.")
    elif analysis.gives is Gives.CLOCK:
        yield click.option("--out", metavar="CLOCK.json", required=True, help="The clock file to write.")
    else:
        yield options.out
        yield click.option("--name", metavar="NAME", help="Save the result under this name.")
        if analysis.takes is Takes.COHORT:
            text = "Save the result in this other store, made if need be."
            yield click.option("--save-to", "to", metavar="STORE", help=text)
        else:
            text = f"Save the result in this {'other ' * analysis.saved_beside}store, made if need be."
            yield click.option("--to", metavar="STORE", help=text)
    if analysis.plot:
        yield options.plot
    for output in analysis.outputs:
        flag = f"--{output.name.replace('_', '-')}"
        yield click.option(flag, metavar="FILE" if output.table else "DIR", help=output.help)


def _run(analysis: Declared, subject: Any, **given: Any) -> None:
    if "to" in given and not given["to"] and _saves_in(analysis, subject):
        given["to"] = subject
    _check_destinations(analysis, given)
    run, keywords = options.take_running(given), _keywords(analysis, given)
    with cts.running(**run):  # Lazy parts of the result are computed as they are written.
        from ctsdask.cli.carrying_out import Command
        from ctsdask.engine.steps import Step
        from ctsdask.methods.directing import with_inputs_of

        step = Step(analysis.name)
        files = [key for key in ("out", "to", "plot", *(each.name for each in analysis.outputs)) if key in given]
        places = {key: step.writing(given[key]) for key in files}
        command = Command(analysis.function, subject, given, places)
        step.run(command.carry_out, step.reading(subject), with_inputs_of(step, analysis, keywords))


def _saves_in(analysis: Declared, subject: Any) -> bool:
    return analysis.takes is Takes.COHORT or (analysis.saved_beside and resolve("store.root:is_store")(subject))


def _keywords(analysis: Declared, given: dict[str, Any]) -> dict[str, Any]:
    keywords = {name: value for name, value in options.given(given).items() if name in analysis.options}
    for name, value in keywords.items():
        if parse := analysis.options[name].option.parse:
            keywords[name] = parse(value)
    if analysis.gives is Gives.CLOCK:
        keywords.setdefault("name", PurePath(given["out"]).stem)
    return keywords


def _check_destinations(analysis: Declared, given: dict[str, Any]) -> None:
    """Before the work, which can be long."""
    from ctsdask.methods.save import check_name

    out, name, to = given["out"], given.get("name"), given.get("to")
    outputs.check(*(given[output.name] for output in analysis.outputs if output.table), plot=given.get("plot"))
    if analysis.gives is Gives.CLOCK:
        if PurePath(out).suffix.lower() != ".json":
            raise InputError(f"A clock file is JSON, so end the name {out} in .json.")
        return
    outputs.check(out)
    if analysis.takes is not Takes.COHORT:
        if to and not resolve("files.location:Location").of(to).is_vacant():
            cts.info(to)
        elif name and not to:
            raise InputError("--name is for saving. Add --to STORE.")
    if name is not None:
        check_name(name)
