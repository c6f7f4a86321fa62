"""The catalog command."""

import json

import click


@click.command()
@click.option("--download", metavar="FOLDER", help="Fetch every downloadable file into a mirror, for CTSDASK_MIRROR.")
@click.option("--json", "as_json", is_flag=True, help="Print it all as JSON, with citations and terms of use.")
def catalog(download: str | None, as_json: bool) -> None:
    """List the published clocks and cell-type references."""
    from ctsdask.catalog import contents
    from ctsdask.report.listings import catalog_summary

    if download is not None:
        files = contents.download_catalog(download)
        click.echo(f"{download} has {len(files)} files. To use it: export CTSDASK_MIRROR={download}")
        return
    tables = {"clocks": contents.list_clocks(), "references": contents.list_references()}
    if as_json:
        click.echo(
            json.dumps({key: json.loads(table.to_json(orient="index")) for key, table in tables.items()}, indent=2)
        )
    else:
        click.echo(catalog_summary(**tables))
