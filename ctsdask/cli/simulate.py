"""Commands that simulate data."""

from typing import Annotated, Any

import click

from ctsdask.cli import options, outputs
from ctsdask.core.names import as_list, counted
from ctsdask.core.options import Seed

_sizes = options.together(
    click.option("--cpgs", type=int, metavar="N", help="By default 10000."),
    click.option("--samples", type=int, metavar="N", help="By default 200."),
    options.borrowed(seed=Annotated[Seed, "Of the random draws; by default 0."]),
)


@click.group()
def simulate() -> None:
    """Simulate a cohort with its truth, or Tong's experiment."""


@simulate.command()
@click.option("--to", metavar="STORE", required=True, help="The folder of the new store.")
@_sizes
@click.option("--tissue-seed", type=int, metavar="N", help="Cohorts with the same one share their true effects.")
@click.option("--cell-types", metavar="N|NAME,...", help="By default neuronal,glial,endothelial_stromal.")
@click.option("--dmct-share", type=float, metavar="SHARE", help="Of CpGs that change with age; by default 0.02.")
@click.option("--age-effect", type=float, metavar="BETA", help="Their change a year; by default 0.004.")
@click.option("--disease-effect", type=float, metavar="BETA", help="The change in cases; by default 0.15.")
@click.option("--noise", type=float, metavar="SD", help="By default 0.02.")
@click.option("--correlation", type=float, metavar="SHARE", help="Of the noise that CpGs share; 0.6 is as in blood.")
@click.option("--age-noise", type=float, metavar="YEARS", help="The sd of the CpGs' age about the recorded one.")
@click.option("--missing", type=float, metavar="SHARE", help="Of values missing at random.")
@click.option("--scenario", type=options.choice("i", "ii", "iii", "iv"), help="Simulate one of Tong's instead.")
@click.option("--reference", metavar="FILE", help="Write the true reference, for deconvolve.")
@options.running
def cohort(to: str, reference: str | None, cell_types: str | None, **given: Any) -> None:
    """Write a store of any size, with the results true-fractions and true-effects."""
    outputs.check(reference)
    import ctsdask as cts

    run = options.take_running(given)
    given["cell_types"] = cell_types and (int(cell_types) if cell_types.isdecimal() else as_list(cell_types))
    truth = cts.simulate(**options.given(given))
    cts.ingest(truth, to=to, **run)
    cts.save(truth[["fraction"]], to, name="true-fractions")
    cts.save(truth.drop_dims("sample"), to, name="true-effects")
    size = f"{counted(truth.sizes['cpg'], 'CpG')} × {counted(truth.sizes['sample'], 'sample')}"
    click.echo(f"Simulated {size} into {to}, with the results true-fractions and true-effects.")
    outputs.write(cts.true_reference(truth), reference)


@simulate.command(cls=outputs.Writing)
@click.option("--runs", type=int, metavar="N", help="Of each scenario; by default 50.")
@options.list_option("--scenarios", "i,ii,iii,iv", "By default all four.")
@options.together(_sizes, options.out, options.plot, options.running)
def experiment(out: str | None, plot: str | None, **given: Any) -> None:
    """Compare intrinsic and semi-intrinsic clocks, as Tong et al. did."""
    outputs.check(out, plot=plot)
    from ctsdask.methods.simulation.display import experiment_summary
    from ctsdask.methods.simulation.experiment import simulate_experiment

    result = simulate_experiment(**options.given(given))
    click.echo(experiment_summary(result))
    outputs.write(result, out)
    outputs.draw("experiment", result, plot)
