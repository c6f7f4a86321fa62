"""Saving a result in a store."""

import re

import xarray as xr

from ctsdask.catalog.references import REFERENCES
from ctsdask.core.errors import InputError
from ctsdask.core.names import find_name
from ctsdask.core.result_names import default_name
from ctsdask.engine.scheduler import running
from ctsdask.engine.source import is_in_memory
from ctsdask.engine.steps import Step
from ctsdask.files.location import Location, StorePath
from ctsdask.kinds.description import describe
from ctsdask.store.create import ensure_store
from ctsdask.store.results import Staged, stage
from ctsdask.store.root import read_root


def save(result: xr.Dataset, store: StorePath, *, name: str | None = None, create: bool = False) -> str:
    """Publish ``result`` in ``store``, and return the name under which ``open_result`` finds it.

    The default name spells out the analysis and its options. An earlier result of the same name is superseded, not
    deleted. ``store`` need not be the cohort's own, which may be read-only: then the cohort's name is added.

    Parameters
    ----------
    result
        The Dataset that an analysis returned.
    store
        The folder or URL of a store.
    name
        Up to 120 letters, digits and ``_-+.``, in place of the default name.
    create
        Where there is no store, make one just for results.

    Examples
    --------
    >>> cohort = cts.ingest(cts.simulate(500, 40), to="cohort.zarr")
    >>> cts.save(cts.ewas(cohort, phenotype="age", covariates="sex"), "cohort.zarr")
    'ewas-age-adj-sex'
    """
    with running():
        step = Step("save", movable=not is_in_memory(result))
        return step.run(staged, result, step.writing(store), name, create).publish()


def staged(result: xr.Dataset, store: StorePath, name: str | None = None, create: bool = False) -> Staged:
    """All of ``save`` but for publishing."""
    if not isinstance(result, xr.Dataset) or "beta" in result:
        raise InputError("save takes the Dataset that an analysis returned. To store a cohort, use ingest.")
    about = describe(result)
    if not (chosen := name or about.name):
        raise InputError("This Dataset has no name of its own. Give one: save(result, store, name='...').")
    check_name(chosen)
    location = Location.of(store)
    if create:
        ensure_store(location)
    if not name and about.cohort_id not in (None, read_root(location)["id"]):
        chosen = default_name([chosen, about.cohort], {"id": about.cohort_id})
    return stage(result, store, chosen)


def check_name(name: str) -> None:
    if not re.fullmatch(r"\w[\w.+-]{0,119}", name):
        raise InputError(f"{name!r} cannot name a result. Use up to 120 letters, digits, '_', '-', '+' and '.'.")
    if find_name(name, [*REFERENCES, "beta", "samples"]):
        raise InputError(f"{name!r} already means a reference or a part of the store. Try 'my-{name}'.")
