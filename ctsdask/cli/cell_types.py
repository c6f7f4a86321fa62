"""Commands for cell fractions and differential methylation."""

from typing import Any

import click

from ctsdask.cli import options, outputs
from ctsdask.core import choices


@click.command(cls=outputs.Writing)
@options.store
@click.option("--reference", metavar="NAME|FILE", required=True, help="Such as blood7 or hibed3, or your own table.")
@click.option("--method", type=options.choice(*choices.METHODS), help="By default cp for HiBED, else rpc.")
@click.option("--sum-to-one", is_flag=True, help="Hold cp to a sum of 1, instead of at most 1.")
@options.list_option("--split", "TYPE=REFERENCE", "Divide a type by a reference of its subtypes. Repeatable.")
@options.together(options.merge, options.where, options.exclude, options.saving)
def deconvolve(store: str, **given: Any) -> None:
    """Estimate each sample's cell fractions."""
    options.run("deconvolve", store, given)


@click.command(cls=outputs.Writing)
@options.together(options.store, options.model, options.fractions("The cell types to test in.", required=True))
@options.together(options.where, options.by, options.exclude, options.saving)
def celldmc(store: str, **given: Any) -> None:
    """Test each CpG against a phenotype, within each cell type."""
    options.run("celldmc", store, given)


@click.command(cls=outputs.Writing)
@options.together(options.store, options.model, options.fractions("Adjust for these cell fractions."))
@options.together(options.where, options.by, options.exclude, options.saving)
def ewas(store: str, **given: Any) -> None:
    """Test each CpG against a phenotype, in the tissue as a whole."""
    options.run("ewas", store, given)
