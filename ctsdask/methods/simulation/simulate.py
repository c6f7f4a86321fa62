"""Simulated cohorts of any size, with their truth."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.core.arrays import Float32, Floats, Mask, Positions
from ctsdask.core.errors import InputError
from ctsdask.core.provenance import fingerprint, ids_fingerprint, table_fingerprint
from ctsdask.methods.simulation.drawn import drawn_cohort
from ctsdask.methods.simulation.scenarios import scenario_cohort

_MARKERS_A_TYPE = 50
_AGES = (20, 90)
_BIOLOGY_PAGE = 4096  # CpGs drawn from one seed, so that any block can be made alone
_FACTORS = 30
_REGION = 4  # neighbouring CpGs that vary together
_LOCAL_SHARE = 0.25  # of the shared noise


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
        return _paged(self.page, start, stop)

    def factor_page(self, number: int) -> Floats:
        """cpg × factor. The k-th factor's variance falls as 1/k, and the first pulls most CpGs one way."""
        pulls = np.random.default_rng([self.seed, 4, number]).standard_normal((_BIOLOGY_PAGE, _FACTORS))
        pulls[:, 0] = (pulls[:, 0] + 1) / np.sqrt(2)
        variance = 1 / np.arange(1, _FACTORS + 1)
        return pulls * np.sqrt(variance / variance.sum())


@dataclass(frozen=True)
class _Mixture:
    """Draws rows of β for one cohort of a tissue."""

    tissue: _Tissue
    loadings: Float32
    """(profile, age effect, disease effect) × type, by sample."""
    noise: float
    correlation: float
    factors: Float32
    """factor × sample: unmeasured causes, such as batches, that move many CpGs at once."""

    def __call__(self, start: int, stop: int, random: np.random.Generator) -> Float32:
        beta = random.standard_normal((stop - start, self.loadings.shape[1]), dtype=np.float32)
        if self.correlation:
            beta *= np.float32(np.sqrt(1 - self.correlation))
            beta += self._shared_noise(start, stop, random)
        beta *= np.float32(self.noise)
        beta += self.tissue.rows(start, stop).reshape(stop - start, -1).astype(np.float32) @ self.loadings
        return np.clip(beta, 0, 1, out=beta)

    def _shared_noise(self, start: int, stop: int, random: np.random.Generator) -> Float32:
        pulls = _paged(self.tissue.factor_page, start, stop) * np.sqrt(self.correlation * (1 - _LOCAL_SHARE))
        region = np.arange(stop - start) // _REGION
        local = random.standard_normal((region[-1] + 1, self.factors.shape[1]), dtype=np.float32)
        local *= np.float32(np.sqrt(self.correlation * _LOCAL_SHARE))
        return pulls.astype(np.float32) @ self.factors + local[region]


def _paged(page: Callable[[int], Floats], start: int, stop: int) -> Floats:
    first = start // _BIOLOGY_PAGE
    pages = [page(number) for number in range(first, (stop - 1) // _BIOLOGY_PAGE + 1)]
    return np.concatenate(pages)[start - first * _BIOLOGY_PAGE :][: stop - start]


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
    correlation: float = 0.0,
    age_noise: float = 0.0,
    scenario: str | None = None,
) -> xr.Dataset:
    """A lazy cohort of bulk tissue with planted effects of age and of a disease in single cell types.

    β is the fractions' mixture of the cell types' values, plus normal noise. The first type's share falls with
    age, so that an analysis which ignores the fractions is confounded. ``ingest`` writes the cohort in blocks.

    Parameters
    ----------
    cpgs
        The number of CpGs, or their ids.
    samples
        The number of samples.
    cell_types
        The number of cell types, their names, or a marker × cell type reference, whose markers are added to the CpGs.
    seed, tissue_seed
        Cohorts of one ``tissue_seed`` have the same true profiles and effects; ``seed`` draws the people.
    dmct_share
        The share of CpGs that change with age in some type; as many others change with the disease.
    age_effect, disease_effect
        The typical change of β within that type: per year, and in cases.
    noise, missing
        The sd of the noise, and the share of values missing at random.
    correlation
        The share of the noise's variance that CpGs have in common, through 30 unmeasured factors and with their
        neighbours. 0.6 resembles a blood cohort on an array.
    age_noise
        The sd, in years, of the gap between the age that a person's CpGs show and the recorded one.
    scenario
        ``"i"`` to ``"iv"``: the blood of Tong et al.'s experiment instead. Its cell types, effects and noise are
        fixed, so only the sizes, the seeds and ``missing`` apply. Its sheet has ``age`` alone.

    Returns
    -------
    A cohort whose sheet has ``age``, ``sex`` and ``diagnosis`` (``case``, ``control``), with the truth beside
    ``beta``: ``fraction`` (sample × cell_type); ``profile``, ``age_effect`` and ``disease_effect``
    (cpg × cell_type); and ``marker`` (cpg).

    Examples
    --------
    >>> cohort = cts.simulate(500, 40, cell_types=4, missing=0.01)
    >>> cohort["beta"].shape, cohort["fraction"].shape
    ((500, 40), (40, 4))
    """
    shares = 0 <= missing < 1 and 0 <= dmct_share <= 0.5 and 0 <= correlation <= 1
    counts = samples >= 1 and (not isinstance(cpgs, int) or cpgs >= 1)
    if not (shares and counts and all(value >= 0 for value in (noise, age_noise, seed, tissue_seed))):
        raise InputError(
            "simulate needs a CpG and a sample, missing in [0, 1), dmct_share in [0, 0.5], correlation in [0, 1], "
            "and nothing negative."
        )
    ids = "cg" + pd.RangeIndex(cpgs).astype(str).str.zfill(8) if isinstance(cpgs, int) else pd.Index(cpgs, dtype=str)
    if scenario is not None:
        defaults = simulate.__kwdefaults__ or {}
        fixed = {"dmct_share": dmct_share, "age_effect": age_effect, "disease_effect": disease_effect, "noise": noise}
        fixed |= {"correlation": correlation, "age_noise": age_noise}
        if cell_types is not defaults["cell_types"] or any(value != defaults[name] for name, value in fixed.items()):
            raise InputError(
                "A scenario has its own cell types, effects and noise. Give only sizes, seeds and missing."
            )
        return scenario_cohort(scenario, ids.unique().sort_values(), samples, seed, tissue_seed, missing)
    reference = cell_types if isinstance(cell_types, pd.DataFrame) else _markers(ids, cell_types, tissue_seed)
    ids = ids.append(reference.index.astype(str)).unique().sort_values()
    is_marker: Mask = np.asarray(ids.isin(reference.index))
    profiles = reference.loc[ids[is_marker]].to_numpy(dtype=float)
    effects = dmct_share, age_effect, disease_effect
    tissue = _Tissue(tissue_seed, len(ids), reference.shape[1], np.flatnonzero(is_marker), profiles, *effects)

    sheet, fractions = _people(samples, reference.shape[1], seed)
    random = np.random.default_rng([seed, 5])
    shown_age = sheet["age"].to_numpy() + age_noise * random.standard_normal(samples)
    exposures = [np.ones(samples), shown_age - np.mean(_AGES), sheet["diagnosis"].to_numpy() == "case"]
    loadings = np.vstack([fractions.T * exposure for exposure in exposures]).astype(np.float32)
    factors = random.standard_normal((_FACTORS, samples), dtype=np.float32)
    settings = [samples, seed, tissue_seed, *effects, noise, missing, correlation, age_noise]
    token = fingerprint([ids_fingerprint(ids), table_fingerprint(reference), settings])
    cohort = drawn_cohort(_Mixture(tissue, loadings, noise, correlation, factors), ids, sheet, token, seed, missing)
    truth = tissue.rows(0, len(ids))
    return cohort.assign_coords(cell_type=list(reference.columns)).assign(
        fraction=(("sample", "cell_type"), fractions),
        profile=(("cpg", "cell_type"), truth[:, 0]),
        age_effect=(("cpg", "cell_type"), truth[:, 1]),
        disease_effect=(("cpg", "cell_type"), truth[:, 2]),
        marker=("cpg", is_marker),
    )


def true_reference(simulated: xr.Dataset) -> pd.DataFrame:
    """The marker × cell type reference of a simulated cohort.

    Parameters
    ----------
    simulated
        A cohort from ``simulate``.

    Examples
    --------
    >>> list(cts.true_reference(cts.simulate(500, 40)))
    ['neuronal', 'glial', 'endothelial_stromal']
    """
    return simulated["profile"].isel(cpg=simulated["marker"].values).to_pandas()


def _markers(ids: pd.Index, cell_types: int | Sequence[str], seed: int) -> pd.DataFrame:
    """A reference in which each marker is low in one type and high in the others, or the reverse."""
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
