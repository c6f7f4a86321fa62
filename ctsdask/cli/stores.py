"""Commands that look into a store, copy out of it, or delete from it."""

import json
from typing import Annotated, Any

import click

from ctsdask.cli import options, outputs
from ctsdask.core.options import Categorical, Covariates, Exclude, Where
from ctsdask.methods.cell_types.analyses import Fractions, Merge


@click.command()
@options.store
@click.option("--json", "as_json", is_flag=True, help="Print it all as JSON.")
def info(store: str, as_json: bool) -> None:
    """Show a store's cohort, how it was read, and its results."""
    from ctsdask.report.listings import store_summary
    from ctsdask.store import overview

    described = overview.info(store)
    click.echo(json.dumps(described, indent=2) if as_json else store_summary(described))


@click.command(cls=outputs.Writing)
@options.store
@click.argument("what", metavar="beta|samples|RESULT")
@options.out
@click.option("--details", is_flag=True, help="Add the sample sheet, annotation and measures of quality to a result.")
@click.option("--annotation", metavar="FILE", help="A manifest, for the positions and genes of --details.")
@options.borrowed(fractions=Annotated[Fractions, "Write β adjusted for these cell fractions."], merge=Merge)
@options.borrowed(covariates=Covariates, categorical=Categorical, where=Where, exclude=Exclude)
@options.running
def export(store: str, what: str, out: str | None, **given: Any) -> None:
    """Write β, the sample sheet or a result as a table.

    Without --out it is printed as CSV.
    """
    from ctsdask.report.export import export as write
    from ctsdask.store.cohort import open_cohort
    from ctsdask.store.results import open_result

    part = what.casefold()
    data = open_cohort(store) if part in ("beta", "samples") else open_result(store, what)
    run, given = options.take_running(given), options.given(given)
    terms = {key: given.pop(key) for key in ("fractions", "merge", "covariates", "categorical") if key in given}
    if terms and (part != "beta" or "fractions" not in terms):
        raise click.UsageError("Only beta can be adjusted, and that takes --fractions.")
    if terms:
        from ctsdask.methods.cell_types.adjust import adjust

        data = adjust(data, where=given.pop("where", None), **terms, **run)
    write(data, out, samples=part == "samples", **given, **run)
    if out is not None:
        click.echo(f"Wrote {out}.")


@click.command()
@options.store
@click.argument("manifest")
@options.quiet
def annotation(store: str, manifest: str, quiet: bool) -> None:
    """Attach a manifest's positions and genes to a store.

    The 450K, EPIC, EPIC v2 and MSA arrays need none.
    """
    from ctsdask.methods.cohorts.update_annotation import update_annotation

    update_annotation(store, manifest, quiet=quiet)
    click.echo(f"{store} has the annotation of {manifest}.")


@click.command()
@options.store
@click.argument("result", required=False)
def remove(store: str, result: str | None) -> None:
    """Delete a result, or a whole store."""
    from ctsdask.store import removal

    removal.remove(store, result)
    click.echo(f"Removed {store}." if result is None else f"Removed {result} from {store}.")
