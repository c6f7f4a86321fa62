"""Simulated cohorts of any size, with their truth."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.engine.blocks import BLOCK_BYTES
from ctsdask.engine.source import lazy_array
from ctsdask.model.arrays import Float32, Floats, Mask, Positions
from ctsdask.model.cohort import make_cohort
from ctsdask.model.errors import InputError
from ctsdask.model.provenance import fingerprint, ids_fingerprint, table_fingerprint

_MARKERS_A_TYPE = 50
_AGES = (20, 90)
_BIOLOGY_PAGE = 4096  # CpGs drawn from one seed, so that any block can be made alone


@dataclass(frozen=True)
class _Tissue:
    """What cohorts of one tissue share: each CpG's profile and effects in each cell type."""

    seed: int
    cpgs: int
    types: int
    marker_rows: Positions
    marker_profiles: Floats
    dmct_share: float
    age_effect: float
    disease_effect: float

    def page(self, number: int) -> Floats:
        """cpg × (profile, age effect, disease effect) × type."""
        start = number * _BIOLOGY_PAGE
        size = min(_BIOLOGY_PAGE, self.cpgs - start)
        random = np.random.default_rng([self.seed, 0, number])
        truth = np.zeros((size, 3, self.types))
        level = 0.12 + 0.76 * random.beta(0.4, 0.4, size)
        draw = random.random(size)
        for kind, effect in ((1, self.age_effect), (2, self.disease_effect)):
            rows = np.flatnonzero(((kind - 1) * self.dmct_share <= draw) & (draw < kind * self.dmct_share))
            sizes = effect * random.uniform(0.5, 1.5, len(rows)) * random.choice([-1, 1], len(rows))
            truth[rows, kind, random.integers(self.types, size=len(rows))] = sizes
            level[rows] = random.uniform(0.4, 0.6, len(rows))  # with room to move
        truth[:, 0] = level[:, None] + random.uniform(-0.04, 0.04, (size, self.types))
        here = (self.marker_rows >= start) & (self.marker_rows < start + size)
        truth[self.marker_rows[here] - start] = 0
        truth[self.marker_rows[here] - start, 0] = self.marker_profiles[here]
        return truth

    def rows(self, start: int, stop: int) -> Floats:
        first = start // _BIOLOGY_PAGE
        pages = [self.page(number) for number in range(first, (stop - 1) // _BIOLOGY_PAGE + 1)]
        return np.concatenate(pages)[start - first * _BIOLOGY_PAGE :][: stop - start]


@dataclass(frozen=True)
class _Beta:
    """An ``engine.Source`` that makes its rows when they are asked for."""

    token: str
    shape: tuple[int, ...]
    tissue: _Tissue
    loadings: Float32
    """(profile, age effect, disease effect) × type, by sample."""
    seed: int
    noise: float
    missing: float

    @property
    def dtype(self) -> np.dtype:
        return np.dtype("float32")

    @property
    def block_rows(self) -> int:
        return 1 << min(12, max(0, (BLOCK_BYTES // (4 * self.shape[1])).bit_length() - 1))

    @property
    def chunk_rows(self) -> int:
        return self.block_rows

    def take(self, rows: Positions) -> Float32:
        blocks, within = np.divmod(rows, self.block_rows)
        parts = [self._block(int(block))[within[blocks == block]] for block in np.unique(blocks)]
        return parts[0] if len(parts) == 1 else np.concatenate([np.empty((0, self.shape[1]), self.dtype), *parts])

    def _block(self, number: int) -> Float32:
        truth = self.tissue.rows(number * self.block_rows, min((number + 1) * self.block_rows, self.shape[0]))
        random = np.random.default_rng([self.seed, 1, number])
        beta = random.standard_normal((len(truth), self.shape[1]), dtype=np.float32)
        beta *= np.float32(self.noise)
        beta += truth.reshape(len(truth), -1).astype(np.float32) @ self.loadings
        np.clip(beta, 0, 1, out=beta)
        if self.missing:
            beta[random.random(beta.shape, dtype=np.float32) < self.missing] = np.nan
        return beta


def simulate(
    cpgs: int | Sequence[str] = 10_000,
    samples: int = 200,
    *,
    cell_types: int | Sequence[str] | pd.DataFrame = ("neuronal", "glial", "endothelial_stromal"),
    seed: int = 0,
    tissue_seed: int = 0,
    dmct_share: float = 0.02,
    age_effect: float = 0.004,
    disease_effect: float = 0.15,
    noise: float = 0.02,
    missing: float = 0.0,
) -> xr.Dataset:
    """A lazy cohort of bulk tissue with planted effects of age and of a disease in single cell types.

    β is the fractions' mixture of the cell types' values, plus normal noise. The first type's share falls with
    age, so that an analysis which ignores the fractions is confounded. ``ingest`` writes the cohort in blocks.

    Parameters
    ----------
    cpgs
        Their number, or their ids.
    cell_types
        Their number, their names, or a marker × cell type reference, whose markers are added to the CpGs.
    seed, tissue_seed
        Cohorts of one ``tissue_seed`` have the same true profiles and effects; ``seed`` draws the people.
    dmct_share
        The share of CpGs that change with age in some type; as many others change with the disease.
    age_effect, disease_effect
        The typical change of β within that type: per year, and in cases.
    noise, missing
        The sd of the noise, and the share of values missing at random.

    Returns
    -------
    A cohort whose sheet has ``age``, ``sex`` and ``diagnosis`` (``case``, ``control``), with the truth beside
    ``beta``: ``fraction`` (sample × cell_type); ``profile``, ``age_effect`` and ``disease_effect``
    (cpg × cell_type); and ``marker`` (cpg).
    """
    if samples < 1 or not (0 <= missing < 1 and 0 <= dmct_share <= 0.5 and noise >= 0 and min(seed, tissue_seed) >= 0):
        raise InputError("simulate needs a sample, missing in [0, 1), dmct_share in [0, 0.5], and nothing negative.")
    ids = "cg" + pd.RangeIndex(cpgs).astype(str).str.zfill(8) if isinstance(cpgs, int) else pd.Index(cpgs, dtype=str)
    reference = cell_types if isinstance(cell_types, pd.DataFrame) else _markers(ids, cell_types, tissue_seed)
    ids = ids.append(reference.index.astype(str)).unique().sort_values()
    is_marker: Mask = np.asarray(ids.isin(reference.index))
    profiles = reference.loc[ids[is_marker]].to_numpy(dtype=float)
    effects = dmct_share, age_effect, disease_effect
    tissue = _Tissue(tissue_seed, len(ids), reference.shape[1], np.flatnonzero(is_marker), profiles, *effects)

    sheet, fractions = _people(samples, reference.shape[1], seed)
    exposures = [np.ones(samples), sheet["age"].to_numpy() - np.mean(_AGES), sheet["diagnosis"].to_numpy() == "case"]
    loadings = np.vstack([fractions.T * exposure for exposure in exposures]).astype(np.float32)
    settings = [samples, seed, tissue_seed, *effects, noise, missing]
    token = fingerprint([ids_fingerprint(ids), table_fingerprint(reference), settings])
    beta = _Beta(f"{token}/beta", (len(ids), samples), tissue, loadings, seed, noise, missing)
    cohort = make_cohort(lazy_array(beta), pd.DataFrame(index=ids), sheet, {"cohort": "simulated", "cohort_id": token})
    truth = tissue.rows(0, len(ids))
    return cohort.assign_coords(cell_type=list(reference.columns)).assign(
        fraction=(("sample", "cell_type"), fractions),
        profile=(("cpg", "cell_type"), truth[:, 0]),
        age_effect=(("cpg", "cell_type"), truth[:, 1]),
        disease_effect=(("cpg", "cell_type"), truth[:, 2]),
        marker=("cpg", is_marker),
    )


def true_reference(simulated: xr.Dataset) -> pd.DataFrame:
    """The marker × cell type reference of a simulated cohort."""
    return simulated["profile"].isel(cpg=simulated["marker"].values).to_pandas()


def _markers(ids: pd.Index, cell_types: int | Sequence[str], seed: int) -> pd.DataFrame:
    """Each marker is low in one type and high in the others, or the reverse."""
    names = [f"type{number + 1}" for number in range(cell_types)] if isinstance(cell_types, int) else list(cell_types)
    each = min(_MARKERS_A_TYPE, len(ids) // (2 * max(len(names), 1)))
    if len(names) < 2 or each < 1:
        raise InputError("simulate needs two or more cell types, and at least two CpGs for each.")
    random = np.random.default_rng([seed, 2])
    own = np.repeat(np.eye(len(names), dtype=bool), each, axis=0)
    low = own ^ (random.random((len(own), 1)) < 0.5)
    values = np.where(low, random.beta(10, 40, own.shape), random.beta(40, 10, own.shape))
    return pd.DataFrame(values, index=ids[random.choice(len(ids), len(own), replace=False)], columns=names)


def _people(samples: int, types: int, seed: int) -> tuple[pd.DataFrame, Floats]:
    random = np.random.default_rng([seed, 3])
    age = random.uniform(*_AGES, samples).round(1)
    columns = {
        "age": age,
        "sex": random.permutation(np.resize(["female", "male"], samples)),
        "diagnosis": random.permutation(np.resize(["control", "case"], samples)),
    }
    typical = np.tile(np.linspace(4, 1.5, types), (samples, 1))
    typical[:, 0] *= np.exp(-0.008 * (age - np.mean(_AGES)))
    amounts = random.gamma(typical)
    sheet = pd.DataFrame(columns, index=pd.Index([f"S{seed}_{number:04d}" for number in range(samples)]))
    return sheet, amounts / amounts.sum(axis=1, keepdims=True)
