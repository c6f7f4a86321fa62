"""The options that mean the same in every command, each defined once."""

from collections.abc import Callable
from typing import Any

import click

from ctsdask.core import choices

Decorator = Callable[[Any], Any]


def together(*decorators: Decorator) -> Decorator:
    def apply(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def list_option(flag: str, metavar: str, help: str, required: bool = False) -> Decorator:
    """Takes a comma-separated list, and may be repeated."""

    def joined(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> str | None:
        return ",".join(values) or None

    return click.option(flag, metavar=metavar, multiple=True, required=required, callback=joined, help=help)


def choice(*names: str) -> click.Choice[str]:
    return click.Choice(names, case_sensitive=False)


def fractions(help: str, required: bool = False) -> Decorator:
    return together(click.option("--fractions", metavar="REFERENCE|RESULT|FILE", required=required, help=help), merge)


store = click.argument("store")
out = click.option("--out", metavar="FILE", help="Write a table: .csv, .tsv or .parquet.")
plot = click.option("--plot", metavar="FILE", help="Draw a figure: .png, .pdf or .svg.")
name = click.option("--name", metavar="NAME", help="Save the result under this name.")
where = click.option(
    "--where",
    metavar="CONDITION",
    multiple=True,
    help='Choose samples: COLUMN=VALUE, COLUMN=A,B, "age>=18". Repeatable.',
)
by = click.option("--by", metavar="COLUMN", help="Do the analysis in each group of samples.")
exclude = list_option("--exclude", "FILE|sex", "Leave out the listed probes, or those on X and Y.")
merge = list_option("--merge", "NEW=A+B", "Sum cell types. Repeatable.")
baseline = click.option("--baseline", metavar="LEVEL", help="The level to compare with; by default the control.")
phenotype = together(
    click.option("--phenotype", metavar="COLUMN", required=True, help="What to test: numbers, or two levels."),
    baseline,
)
covariates = together(
    list_option("--covariates", "COLUMN,...", "Adjust for these."),
    list_option("--categorical", "COLUMN,...", "The covariates whose numbers are labels."),
)
adjustment = together(
    covariates,
    click.option(
        "--age-model",
        type=choice(*choices.AGE_MODELS),
        help="How age is adjusted for; by default a spline from 100 samples up, linear below.",
    ),
    click.option(
        "--donor",
        metavar="COLUMN|none",
        help="Says which samples are of one person; by default a column called donor, subject, family or the like.",
    ),
)
classic = click.option("--classic", is_flag=True, help="Use the published method exactly, as R computes it.")
testing = together(
    adjustment,
    list_option(
        "--numeric", "COLUMN,...", "The columns whose whole numbers are amounts, whatever their names suggest."
    ),
    list_option("--batches", "COLUMN,...|none", "The batches, plates and chips; by default the columns so called."),
    classic,
)
model = together(phenotype, testing)
quiet = click.option("--quiet", is_flag=True, help="Show no progress or notes.")
running = together(
    click.option("--scheduler", metavar="ADDRESS", help="Run on the Dask cluster with this scheduler."),
    click.option("--workers", type=int, metavar="N", help="Threads to use here; by default one a core."),
    quiet,
)
save_to = click.option("--save-to", metavar="STORE", help="Save the result in this other store, made if need be.")
saving = together(out, name, save_to, running)


def given(options: dict[str, Any]) -> dict[str, Any]:
    """Those that the user gave. The defaults are the library's, and stand only there."""
    return {key: value for key, value in options.items() if value is not None and value is not False and value != ()}


def take_running(options: dict[str, Any]) -> dict[str, Any]:
    """Moves those of ``running`` out of ``options``."""
    return given({key: options.pop(key, None) for key in ("scheduler", "workers", "quiet")})


def compute(step: str, subject: Any, options: dict[str, Any]) -> Any:
    """For a result that is not saved in a cohort's store."""
    from ctsdask.study.steps import STEPS

    result, summary = STEPS[step].run(subject, **given(options))
    click.echo(summary)
    return result


def run(step: str, store: str, options: dict[str, Any]) -> Any:
    from ctsdask.study.steps import run_step

    outcome = run_step(step, store, **given(options))
    click.echo(outcome.summary)
    return outcome.result
