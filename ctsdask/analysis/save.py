"""Saving a result in a store."""

import re

import xarray as xr

from ctsdask.catalog.references import REFERENCES
from ctsdask.model.errors import InputError
from ctsdask.model.names import find_name
from ctsdask.store.location import StorePath
from ctsdask.store.results import publish


def save(result: xr.Dataset, store: StorePath, *, name: str | None = None) -> str:
    """Publish ``result`` in ``store``, and return the name under which ``open_result`` finds it.

    The default name comes from the analysis and its parameters. An earlier result of the same name is
    superseded, not deleted.
    """
    if not isinstance(result, xr.Dataset) or "beta" in result:
        raise InputError("save takes the Dataset that an analysis returned. To store a cohort, use ingest.")
    name = name or result.attrs.get("name")
    if name is None:
        raise InputError("This Dataset has no name of its own. Give one: save(result, store, name='...').")
    check_name(name)
    return publish(result, store, name)


def check_name(name: str) -> None:
    if not re.fullmatch(r"\w[\w.+-]{0,119}", name):
        raise InputError(f"{name!r} cannot name a result. Use up to 120 letters, digits, '_', '-', '+' and '.'.")
    if find_name(name, [*REFERENCES, "beta", "samples"]):
        raise InputError(f"{name!r} already means a reference or a part of the store. Try 'my-{name}'.")
