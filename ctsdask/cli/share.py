"""The command that writes a summary file."""

from typing import Any

import click

from ctsdask.cli import options, outputs


@click.command(cls=outputs.Writing)
@options.store
@click.argument("result", required=False)
@click.option("--out", metavar="FILE.parquet", required=True, help="The file to send.")
@options.list_option("--keep", "COLUMN,...", "Send these columns' values too; each must have just one in the cohort.")
@options.running
def share(store: str, out: str, **given: Any) -> None:
    """Write a result as a summary file for meta, with nothing about single samples."""
    from ctsdask.methods.pooling.display import shared_summary
    from ctsdask.methods.pooling.share import share as write

    click.echo(shared_summary(write(store, out, **options.given(given)), out))
