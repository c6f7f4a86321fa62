"""Commands whose inputs are several cohorts or results, and whose own result belongs to no one store."""

from typing import Any

import click

from ctsdask.cli import options, outputs
from ctsdask.core import choices

_result = options.list_option("--result", "NAME", "The result in the stores, where they have several.")
_allow = options.list_option("--allow", "|".join(choices.DIFFERENCES), "Go on where inputs differ so, or share people.")
_hits = options.together(
    options.list_option("--cell-type", "TYPE,...", "Take only the hits of these types."),
    click.option("--fdr", type=float, metavar="Q", help="A hit has an FDR under this; by default 0.05."),
)
_keeping = options.together(
    options.out,
    click.option("--to", metavar="STORE", help="Save the result in this store."),
    options.name,
    options.running,
)


def _run(step: str, inputs: Any, given: dict[str, Any], figure: str = "") -> None:
    import ctsdask as cts
    from ctsdask.methods.save import check_name

    out, by_cohort, plot, to, name = (given.pop(key, None) for key in ("out", "out_cohorts", "plot", "to", "name"))
    if name and not to:
        raise cts.InputError("--name is for saving. Add --to STORE.")
    outputs.check(out, by_cohort, plot=plot)
    if to:
        cts.info(to)
        check_name(name or "result")
    with cts.running(**options.take_running(given)):  # Lazy parts of the result are computed as they are written.
        result = options.compute(step, inputs, given)
        if to:
            click.echo(f"Saved as {cts.save(result, to, name=name)}.")
        outputs.write(result, out)
        outputs.write(result[[key for key, array in result.items() if "cohort" in array.dims]], by_cohort)
        outputs.draw(figure, result, plot)


@click.command(cls=outputs.Writing)
@click.argument("inputs", metavar="TABLE|STORE...", nargs=-1, required=True)
@_result
@click.option("--model", type=options.choice(*choices.MODELS), help="By default reml.")
@options.classic
@click.option("--hartung-knapp", is_flag=True, help="Use Hartung and Knapp's test in place of the average over τ².")
@click.option("--leave-one-out", is_flag=True, help="Pool again without each cohort in turn.")
@click.option("--subgroups", metavar="COLUMN|FILE", help="Also pool within these groups of cohorts, and compare them.")
@click.option("--per-sd", is_flag=True, help="Pool clocks' effects in their standard deviations.")
@click.option("--baseline", metavar="LEVEL", help="The level to compare with; by default the first cohort's.")
@click.option("--min-cohorts", type=int, metavar="K", help="Give no estimate for a test that fewer cohorts have.")
@options.together(options.exclude, _allow, options.plot)
@click.option("--out-cohorts", metavar="FILE", help="Write a table with a row for each cohort and test.")
@_keeping
def meta(inputs: tuple[str, ...], **given: Any) -> None:
    """Pool effects across cohorts.

    Inputs are stores, summary files from share, and tables with an estimate and its error.
    """
    _run("meta", inputs, given, "forest")


@click.command(cls=outputs.Writing)
@options.store
@click.argument("result", required=False)
@click.option("--out", metavar="FILE.parquet", required=True, help="The file to send.")
@options.list_option("--keep", "COLUMN,...", "Send these columns' values too; each must have just one in the cohort.")
@options.running
def share(store: str, out: str, **given: Any) -> None:
    """Write a result as a summary file for meta, with nothing about single samples."""
    from ctsdask.methods.pooling.share import share as write
    from ctsdask.report.summaries.effects import shared_summary

    click.echo(shared_summary(write(store, out, **options.given(given)), out))


@click.command(cls=outputs.Writing)
@click.argument("inputs", metavar="STORE|TABLE...", nargs=-1, required=True)
@options.list_option(
    "--target", "COHORT,...|COLUMN=VALUE", "Specificity: the cohorts of the clocks' own type or tissue."
)
@options.list_option("--clocks", "NAME|FILE,...", "Specificity: the clocks.")
@options.list_option("--sorted", "COHORT,...|COLUMN=VALUE", "Specificity: the cohorts of sorted cells.")
@click.option(
    "--controls", metavar="CONDITION", multiple=True, help="Specificity: holds in the cohorts with its column."
)
@click.option("--in", "cohorts", metavar="STORE", multiple=True, help="Replication: another cohort. Repeatable.")
@click.option("--phenotype", metavar="COLUMN", help="Replication: by default that of the result.")
@options.together(options.baseline, options.testing, options.fractions("Replication: adjust for these."))
@options.together(_result, _hits, options.where, options.by, _allow, _keeping)
def validate(inputs: tuple[str, ...], **given: Any) -> None:
    """Check clocks or hits across cohorts.

    With --target: whether clocks track age better in the cohorts of their target. With --in: whether the mean β
    of a result's hyper and hypo hits moves that way in other cohorts. With neither: the overlap and direction of
    hits, between cohorts and between cell types.
    """
    _run("validate", inputs, given)


@click.command(cls=outputs.Writing)
@click.argument("query", metavar="STORE|TABLE|CLOCK|LIST")
@options.together(_result, _hits)
@options.list_option("--direction", "hyper|hypo|both,...", "Make a query of each.")
@click.option(
    "--background", metavar="STORE|FILE|450k", help="What the query was chosen from; by default what was tested."
)
@options.list_option("--sets", "FILE|CLOCK,...", "Trait catalogs, mQTL tables, lists, clocks, or 'clocks' for all.")
@click.option("--set-column", metavar="COLUMN", help="Make a set for each of its values; by default each trait.")
@click.option("--max-p", type=float, metavar="P", help="Take only the tables' rows with at most this p.")
@click.option("--min-size", type=int, metavar="N", help="Test only sets with so many CpGs in the background.")
@click.option("--test", type=options.choice(*choices.TESTS), help="By default binomial for mQTLs and clocks.")
@options.classic
@click.option("--near", metavar="REFERENCE", help="Test for lying near this reference's markers.")
@click.option("--distance", type=int, metavar="BP", help="What is near; by default 1000.")
@click.option("--permutations", type=int, metavar="N", help="Random sets for --near with --classic; by default 1000.")
@click.option("--seed", type=int, help="Of those sets; by default 0.")
@click.option("--gwas", metavar="FILE", help="List these traits' SNPs that are mQTLs of the query.")
@click.option("--mqtl", metavar="FILE", help="The mQTLs, for --gwas.")
@click.option("--annotation", metavar="FILE", help="A manifest, for the CpGs' positions and genes.")
@click.option("--tss", metavar="FILE", help="Transcription starts, for a reference whose markers are genes.")
@click.option("--build", metavar="hg19|hg38", help="The genome build of tables that do not state theirs.")
@options.together(options.plot, _keeping)
def enrich(query: str, **given: Any) -> None:
    """Test hits, a clock's CpGs or a list against sets of CpGs or markers, or link them to GWAS hits."""
    _run("enrich", query, given, "enrichment")
