"""The command of an analysis, built from its declaration."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from pathlib import PurePath
from typing import Any

import click

import ctsdask as cts
from ctsdask.cli import options, outputs
from ctsdask.core.errors import InputError, StoreError
from ctsdask.core.names import counted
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
            yield click.option("--to", metavar="STORE", help="Save the result in this store.")
    if analysis.plot:
        yield options.plot
    for output in analysis.outputs:
        flag = f"--{output.name.replace('_', '-')}"
        yield click.option(flag, metavar="FILE" if output.table else "DIR", help=output.help)


def _run(analysis: Declared, subject: Any, **given: Any) -> None:
    _check_destinations(analysis, given)
    run, keywords = options.take_running(given), _keywords(analysis, given)
    data = cts.open_cohort(subject) if analysis.takes is Takes.COHORT else subject
    with cts.running(**run):  # Lazy parts of the result are computed as they are written.
        result = analysis.function(data, **keywords)
        if analysis.gives is Gives.FINDINGS:
            _show_findings(analysis, result, subject, **{key: given[key] for key in ("as_json", "strict", "out")})
            return
        click.echo(_summary(analysis, result))
        if analysis.gives is Gives.CLOCK:
            result.save(given["out"])
            click.echo(f"Wrote {given['out']}.")
        else:
            if analysis.takes is Takes.COHORT:
                _save_with_cohort(result, given["to"] or subject, given["name"], given["out"])
            elif given["to"]:
                click.echo(f"Saved as {cts.save(result, given['to'], name=given['name'])}.")
            outputs.write(result, given["out"])
        _write_extras(analysis, result, given)
    if analysis.failure and (why := analysis.failure(result)):
        raise InputError(why)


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
        if to:
            cts.info(to)
        elif name:
            raise InputError("--name is for saving. Add --to STORE.")
    if name is not None:
        check_name(name)


def _summary(analysis: Declared, result: Any) -> str:
    from ctsdask.report.text import printed

    return printed(analysis.name, result)


def _show_findings(analysis: Declared, checked: Any, store: str, as_json: bool, strict: bool, out: str | None) -> None:
    if out is not None:
        from ctsdask.report.files import write_table

        write_table(checked.samples.rename_axis("sample"), out)
    if as_json:
        click.echo(json.dumps([asdict(finding) for finding in checked.findings], indent=2))
    else:
        click.echo(_summary(analysis, checked))
        click.echo(f"{counted(len(checked.problems), 'problem')} in {store}.")
    if strict and checked.problems:
        raise click.exceptions.Exit(1)


def _save_with_cohort(result: Any, store: str, name: str | None, out: str | None) -> None:
    """A store that cannot be written is no error where the result also goes to a file."""
    try:
        click.echo(f"Saved as {cts.save(result, store, name=name, create=True)}.")
    except StoreError as error:
        if out is None:
            raise StoreError(f"{error}\nTo put the result elsewhere, add --out FILE or --save-to STORE.") from error
        click.echo(f"note: The result is not saved in the store. {error}", err=True)


def _write_extras(analysis: Declared, result: Any, given: dict[str, Any]) -> None:
    for output in analysis.outputs:
        if (path := given[output.name]) is None:
            continue
        if output.table:
            outputs.write(output.table(result), path)
        elif output.folder:
            click.echo(f"Wrote {', '.join(resolve(output.folder)(result, path))} in {path}.")
    if analysis.plot:
        outputs.draw(analysis.plot, result, given["plot"])
