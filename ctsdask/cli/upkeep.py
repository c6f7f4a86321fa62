"""Commands that list, verify and tidy stores."""

import json
from typing import Any

import click

from ctsdask.cli import options
from ctsdask.core.errors import StoreError


def _show(table: Any) -> None:
    from rich.filesize import decimal

    from ctsdask.report.text import aligned

    table = table.assign(bytes=table["bytes"].map(decimal)).rename(columns={"bytes": "size"}).astype(object)
    click.echo(aligned([name.replace("_", " ") for name in table], table.where(table.notna(), "").values.tolist()))


@click.command()
@click.argument("place", metavar="[FOLDER|STORE]", default=".")
@click.option("--json", "as_json", is_flag=True, help="Print it as JSON.")
def list(place: str, as_json: bool) -> None:
    """List the stores in a folder, or the results in a store."""
    from ctsdask.files.location import Location
    from ctsdask.store.listing import list_results, list_stores

    is_store = Location.of(place).read_record("") is not None
    table = list_results(place) if is_store else list_stores(place)
    if as_json:
        click.echo(json.dumps(table.to_dict("records"), indent=2))
    elif table.empty:
        click.echo(f"There are no {'results' if is_store else 'stores'} in {place}.")
    else:
        _show(table.drop(columns="id", errors="ignore"))


@click.command()
@click.argument("stores", metavar="STORE...", nargs=-1, required=True)
@options.running
def verify(stores: tuple[str, ...], **run: Any) -> None:
    """Read whole stores, and report any damage."""
    from ctsdask.core.names import counted
    from ctsdask.engine.scheduler import running
    from ctsdask.store import verification

    problems = []
    with running(**options.given(run)):
        for store in stores:
            try:
                read = verification.verify(store)
            except StoreError as error:
                problems.append(str(error))
            else:
                click.echo(f"{store} is sound: {', '.join(counted(n, what[:-1]) for what, n in read.items())}.")
    if problems:
        raise StoreError("\n".join(problems))


@click.command()
@click.argument("place", metavar="FOLDER|STORE")
@click.option("--idle", metavar="TIME", help="Delete only what has been idle so long: 30m, 7d. By default 24h.")
@click.option("--superseded", is_flag=True, help="Also delete results that a newer one of their name has replaced.")
@click.option("--dry-run", is_flag=True, help="Only say what would be deleted.")
def clean(place: str, **given: Any) -> None:
    """Delete what killed runs left behind."""
    from ctsdask.store import cleaning

    found = cleaning.clean(place, **options.given(given))
    if found.empty:
        click.echo(f"There is nothing to clean in {place}.")
        return
    action = found.pop("due").map({True: "to delete" if given["dry_run"] else "deleted", False: "kept"})
    _show(found.assign(idle_hours=found["idle_hours"].round(1), action=action))
    if (action == "kept").any():
        click.echo("Those kept may belong to a run that is still going. If none is, give a shorter --idle.")
