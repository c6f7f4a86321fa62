"""Commands that apply clocks."""

from typing import Any

import click

from ctsdask.cli import options, outputs
from ctsdask.core import choices
from ctsdask.core.errors import InputError

_scoring = options.together(
    click.option(
        "--missing",
        type=options.choice(*choices.MISSING_RULES),
        help="Fill missing CpGs with values typical of the tissue (the default); with the nearest known, even of "
        "another tissue (fill-any); or count them as 0, as R does (drop).",
    ),
    click.option(
        "--min-coverage", type=float, metavar="SHARE", help="Of a clock's weight, for an age; by default 0.8."
    ),
    click.option("--sorted", is_flag=True, help="The samples are sorted cells, so intrinsic clocks need no fractions."),
    click.option(
        "--scale",
        type=options.choice(*choices.STANDARDISATIONS),
        help="Standardise intrinsic clocks within this cohort (the default), or as in training.",
    ),
    click.option("--normalise", is_flag=True, help="Move each sample onto Horvath's gold standard first."),
)


def _clocks(required: bool = True) -> options.Decorator:
    return options.list_option("--clocks", "NAME|FILE,...", "Such as neu-in,horvath2013, or all.", required)


@click.command(cls=outputs.Writing)
@options.together(options.store, _clocks(), _scoring)
@options.fractions("For intrinsic clocks; by default they estimate their own.")
@options.together(options.where, options.by, options.exclude, options.saving)
def predict(store: str, **given: Any) -> None:
    """Predict DNAm ages with published or trained clocks."""
    ages = options.run("predict", store, given)
    if ages["dnam_age"].isnull().all():
        why = f"{ages['sample'].values[0]} by {ages['clock'].values[0]}: {ages['reason'].values[0, 0]}"
        raise InputError(
            f"No sample has an age ({why}). Choose clocks whose CpGs are measured; --clocks all tries each."
        )


@click.command(cls=outputs.Writing)
@options.together(options.store, _clocks())
@options.list_option("--measure", "M,...", "residual (the default), delta, control, ieaa or eeaa.")
@click.option("--controls", metavar="FILTER|STORE", multiple=True, help="For control. Repeat to filter another store.")
@options.fractions("For ieaa: blood cell fractions.")
@options.list_option("--immune", "A,B,C", "For eeaa: columns of naive CD8 T, exhausted CD8 T and plasmablasts.")
@options.together(options.adjustment, _scoring, options.where, options.by, options.exclude, options.saving)
def accel(store: str, **given: Any) -> None:
    """Give each sample's age acceleration."""
    options.run("accel", store, given)


@click.command(cls=outputs.Writing)
@options.together(options.store, options.model, _clocks(required=False))
@options.fractions("Adjust the clocks for these; without --clocks, test them.")
@options.together(_scoring, options.where, options.by, options.exclude, options.saving)
def associate(store: str, **given: Any) -> None:
    """Test clocks or cell fractions against a phenotype, with age in the model."""
    options.run("associate", store, given)


@click.command(cls=outputs.Writing)
@options.together(options.store, _clocks())
@click.option("--phenotype", metavar="COLUMN", help="Test it with and without age, as a check for confounding.")
@options.together(options.baseline, options.testing)
@options.list_option("--probes", "FILE", "Look for these probes, such as sites of 5hmC, among the clocks' CpGs.")
@click.option("--figures", metavar="DIR", help="Draw the figures here, and write tables by CpG and sample.")
@options.fractions("For intrinsic clocks; by default they estimate their own.")
@options.together(_scoring, options.where, options.exclude, options.saving)
def diagnose(store: str, figures: str | None, **given: Any) -> None:
    """Show how clocks behave in a cohort: bias, CpGs and suspect samples."""
    result = options.run("diagnose", store, given)
    if figures is not None:
        from ctsdask.report.diagnostics import write_diagnostics

        click.echo(f"Wrote {', '.join(write_diagnostics(result, figures))} in {figures}.")
