"""The command that lists a cohort's problems."""

import json
from dataclasses import asdict
from typing import Any

import click

from ctsdask.cli import options, outputs


@click.command(cls=outputs.Writing)
@options.store
@click.option("--reference", metavar="NAME|FILE", help="The reference to try; by default one for the tissue.")
@options.list_option("--clocks", "NAME|FILE,...", "The clocks to try; by default horvath2013 and the tissue's.")
@click.option("--json", "as_json", is_flag=True, help="Print the findings as JSON, with all their samples.")
@click.option("--strict", is_flag=True, help="Exit with 1 if there is a problem.")
@options.together(options.where, options.out, options.running)
def check(store: str, as_json: bool, strict: bool, out: str | None, **given: Any) -> None:
    """List a cohort's problems, each with its remedy.

    It looks at missing values, unmatched and duplicate samples, sex, the coverage of a reference and of
    clocks, and DNAm age against recorded age. --out writes what was measured of each sample.
    """
    from ctsdask.core.names import counted
    from ctsdask.study.steps import STEPS

    outputs.check(out)
    checked, summary = STEPS["check"].run(store, **options.given(given))
    if out is not None:
        from ctsdask.report.files import write_table

        write_table(checked.samples.rename_axis("sample"), out)
    if as_json:
        click.echo(json.dumps([asdict(finding) for finding in checked.findings], indent=2))
    else:
        click.echo(summary)
        click.echo(f"{counted(len(checked.problems), 'problem')} in {store}.")
    if strict and checked.problems:
        raise click.exceptions.Exit(1)
