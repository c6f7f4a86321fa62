"""The command that makes a store."""

from typing import Any

import click

from ctsdask.cli import options
from ctsdask.core import choices

sheet_columns = options.together(
    click.option("--id-column", metavar="COLUMN", help="The sheet's column of sample ids, where it is in doubt."),
    click.option("--age-column", metavar="COLUMN", help="The sheet's column of ages, where it is in doubt."),
    click.option("--sex-column", metavar="COLUMN", help="The sheet's column of sexes, where it is in doubt."),
    options.list_option("--sex-codes", "1=male,2=female", "What the numbers in that column stand for."),
)


@click.command()
@click.argument("files", metavar="FILE...|GSE12345", nargs=-1, required=True)
@click.option("--to", metavar="STORE", required=True, help="The folder of the new store.")
@click.option("--samples", metavar="SHEET", multiple=True, help="A sample sheet or a GEO series matrix. Repeatable.")
@click.option("--tissue", metavar="TISSUE", help="Such as blood, brain or liver.")
@click.option("--name", metavar="NAME", help="The cohort's name; by default the store's.")
@click.option("--values", type=options.choice(*choices.SCALES), help="The values' scale, where it is in doubt.")
@click.option("--detection-p", type=float, metavar="P", help="A value with a higher p is missing; by default 0.01.")
@click.option("--object", "r_object", metavar="NAME", help="The matrix or assay, if an R file holds several.")
@options.list_option("--sample-columns", "NAME,...", "The columns that are samples, if in doubt; * is any text.")
@click.option("--annotation", metavar="FILE", help="A manifest with the probes' chromosome, position or gene.")
@sheet_columns
@click.option("--scratch", metavar="FOLDER", help="For a temporary file of 4 bytes a value; by default beside --to.")
@options.running
def ingest(files: tuple[str, ...], to: str, **given: Any) -> None:
    """Make a store from matrices, a folder of them, or a GEO series.

    A matrix can be text (compressed or not), Parquet, Feather, Excel or an R file, either way round. Several
    files make one cohort. GSE12345#WORDS takes the supplementary files with those words in their names.
    IDAT files need sesame, minfi or pylluminator first.
    """
    from ctsdask.core.names import counted
    from ctsdask.methods.cohorts.ingest import ingest as write

    sizes = write(files[0] if len(files) == 1 else files, to=to, **options.given(given)).sizes
    click.echo(f"Ingested {counted(sizes['cpg'], 'CpG')} × {counted(sizes['sample'], 'sample')} into {to}.")
