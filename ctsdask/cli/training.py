"""Commands that train clocks, and those that simulate data to try them on."""

from typing import Any

import click

from ctsdask.cli import options, outputs
from ctsdask.core import choices
from ctsdask.core.errors import InputError
from ctsdask.core.names import as_list, counted
from ctsdask.files.paths import check_writable

_stores = click.argument("stores", metavar="STORE...", nargs=-1, required=True)
_seed = click.option("--seed", type=int, metavar="N", help="Of the random draws; by default 0.")
_fitting = options.together(
    click.option("--alpha", type=float, metavar="A", help="From 0 (ridge) to 1 (lasso); by default 0.5."),
    options.covariates,
    click.option("--folds", metavar="N|COLUMN", help="How many, or a column that names them; by default 10."),
    click.option(
        "--donor", metavar="COLUMN|none", help="Keep each one's samples in one fold; by default as in celldmc."
    ),
    _seed,
    options.list_option("--restrict-to", "450k|STORE|FILE,...", "Use only CpGs that are in each of these."),
    options.where,
    options.exclude,
)
_sizes = options.together(
    click.option("--cpgs", type=int, metavar="N", help="By default 10000."),
    click.option("--samples", type=int, metavar="N", help="By default 200."),
    _seed,
)


@click.command(cls=outputs.Writing)
@_stores
@click.option(
    "--features",
    type=options.choice(*choices.FEATURES),
    required=True,
    help="One cell type's age-DMCTs, the tissue's age-DMCs, or every CpG.",
)
@click.option("--cell-type", metavar="TYPE", help="Whose DMCTs to use.")
@click.option(
    "--kind",
    type=options.choice(*choices.CLOCK_KINDS),
    help="Weigh β (the default), or its standardised residuals on the fractions.",
)
@options.fractions("For CellDMC, the EWAS and intrinsic inputs.")
@click.option("--fdr", type=float, metavar="Q", help="Choose the CpGs under this FDR; by default 0.05.")
@click.option("--top", type=int, metavar="N", help="Choose the best N CpGs, whatever their FDR unless --fdr is given.")
@click.option("--select-on", metavar="STORE", multiple=True, help="Choose λ in this cohort, not by cross-validation.")
@click.option("--select-where", metavar="CONDITION", multiple=True, help="Choose that cohort's samples. Repeatable.")
@click.option("--select-fractions", metavar="REFERENCE|RESULT|FILE", help="That cohort's, if not found as in training.")
@_fitting
@click.option("--out", metavar="CLOCK.json", required=True, help="The clock file to write.")
@click.option("--name", metavar="NAME", help="The clock's name; by default its file's.")
@options.together(options.plot, options.running)
def train(stores: tuple[str, ...], out: str, plot: str | None, **given: Any) -> None:
    """Train a clock of age, on one store or several."""
    file = check_writable(out)
    if file.suffix.lower() != ".json":
        raise InputError(f"A clock file is JSON, so end the name {out} in .json.")
    outputs.check(plot=plot)
    clock = options.compute("train", stores, given | {"name": given["name"] or file.stem})
    clock.save(out)
    click.echo(f"Wrote {out}.")
    outputs.draw("tuning_curve", clock, plot)


@click.command(cls=outputs.Writing)
@_stores
@options.list_option("--validation", "STORE,...", "The cohorts to try the clocks in. Repeatable.", required=True)
@click.option(
    "--fractions", metavar="REFERENCE|RESULT|FILE", multiple=True, required=True, help="Repeat it for several panels."
)
@options.merge
@click.option("--controls", metavar="CONDITION", multiple=True, help="Choose the validation samples. Repeatable.")
@options.together(_fitting, options.out, options.running)
def decompose(
    stores: tuple[str, ...], validation: str, fractions: tuple[str, ...], out: str | None, **given: Any
) -> None:
    """Split a clock's accuracy into intrinsic and extrinsic shares."""
    outputs.check(out)
    given |= {"validation": as_list(validation), "fractions": {source: source for source in fractions}}
    outputs.write(options.compute("decompose", stores, given), out)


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
    from ctsdask.methods.simulation.experiment import simulate_experiment
    from ctsdask.report.summaries.training import experiment_summary

    result = simulate_experiment(**options.given(given))
    click.echo(experiment_summary(result))
    outputs.write(result, out)
    outputs.draw("experiment", result, plot)
