"""Commands that apply clocks."""

from typing import Any

import click

from ctsdask.cli import options

_scoring = options.together(
    click.option(
        "--missing",
        type=options.choice("fill", "drop"),
        help="Fill missing CpGs with typical values (the default), or count them as 0, as R does.",
    ),
    click.option(
        "--min-coverage", type=float, metavar="SHARE", help="Of a clock's weight, for an age; by default 0.8."
    ),
    click.option("--sorted", is_flag=True, help="The samples are sorted cells, so intrinsic clocks need no fractions."),
    click.option(
        "--scale",
        type=options.choice("cohort", "training"),
        help="Standardise intrinsic clocks within this cohort (the default), or as in training.",
    ),
)


def _clocks(required: bool = True) -> options.Decorator:
    return options.list_option("--clocks", "NAME|FILE,...", "Such as neu-in,horvath2013, or all.", required)


@click.command()
@options.together(options.store, _clocks(), _scoring)
@options.fractions("For intrinsic clocks; by default they estimate their own.")
@options.together(options.where, options.by, options.exclude, options.saving)
def predict(store: str, **given: Any) -> None:
    """Predict DNAm ages with published or trained clocks."""
    options.run("predict", store, given)
