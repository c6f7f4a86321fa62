"""The command that attaches or corrects a sample sheet."""

from typing import Any

import click

from ctsdask.cli import options
from ctsdask.cli.ingest import sheet_columns


@click.command()
@options.store
@click.argument("sheets", metavar="[SHEET]...", nargs=-1)
@options.together(sheet_columns, options.quiet)
def samples(store: str, sheets: tuple[str, ...], **given: Any) -> None:
    """Attach or correct the sample sheet, without rewriting β.

    The sheet's cells replace the stored ones; samples and columns that it lacks stay as they are. Without a
    sheet, the stored one is read again, with any options given.
    """
    from ctsdask.core.names import listing
    from ctsdask.kinds.cohort import sample_sheet
    from ctsdask.methods.cohorts.update_samples import update_samples

    sheet = sample_sheet(update_samples(store, sheets or None, **options.given(given)))
    click.echo(f"The sample sheet of {store} has {listing(sheet.columns, 20) or 'no columns'}.")
