"""What a calibrated test allows for beyond the user's covariates: batches, chips, sex, effects within cell types."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from ctsdask.core.arrays import Floats, Positions
from ctsdask.core.errors import InputError
from ctsdask.core.names import listing
from ctsdask.core.notes import note
from ctsdask.inputs.columns import as_levels
from ctsdask.inputs.donors import group_codes
from ctsdask.kernels.least_squares import COLLINEAR
from ctsdask.models.meanings import makes_groups, names_chips

Term = tuple[str, Floats]
"""A name, and its columns."""

_BARCODE = r"\d{7}"
_MANY_CHIPS = 20
_SMALL_BATCH = 4  # samples, on average; smaller batches cost too many columns
# The samples that a model must keep for each of its columns, for a term of each rank to be added.
_ESSENTIAL, _USEFUL, _FINE = 2, 4, 10


@dataclass
class Adjustments:
    """A design as it grows. Each new term keeps only the directions that the earlier ones lack."""

    terms: list[Term]
    tested: Floats
    added: dict[str, list[str]] = field(default_factory=dict)
    """The names of what has come in, by kind."""

    def __post_init__(self) -> None:
        self._basis = np.linalg.qr(np.hstack([columns for _, columns in self.terms]))[0]

    def add(self, name: str, columns: Floats, samples_a_column: float = 1) -> bool:
        """False, and nothing changes, if the samples are too few for it, or it would hide the tested effects."""
        new = _beyond(self._basis, columns)
        basis = np.hstack([self._basis, new])
        width = basis.shape[1] + self.tested.shape[1]
        if new.size and (
            len(basis) < max(width * samples_a_column, width + 2)
            or _beyond(basis, self.tested).shape[1] < self.tested.shape[1]
        ):
            return False
        if new.size:
            self._basis = basis
            self.terms.append((name, new))
        return True

    def record(self, kind: str, name: str) -> None:
        self.added[kind] = list(dict.fromkeys([*self.added.get(kind, []), name]))


def _beyond(basis: Floats, columns: Floats) -> Floats:
    """An orthonormal basis of what ``columns`` span beyond ``basis``."""
    rest = columns / np.maximum(np.linalg.norm(columns, axis=0), 1e-300)
    directions, sizes, _ = np.linalg.svd(rest - basis @ (basis.T @ rest), full_matrices=False)
    return directions[:, sizes > COLLINEAR]


def add_batches(
    design: Adjustments,
    batches: pd.DataFrame,
    phenotype: str,
    tested: pd.DataFrame,
    cohorts: pd.Series | None,
    donors: Positions | None,
    prefix: str,
) -> Positions | None:
    """Batches and plates become covariates, and chips clusters. Returns the clusters, which keep ``donors`` whole."""
    clusters, outer = donors, pd.Series("", batches.index) if cohorts is None else as_levels(cohorts).fillna("")
    for name in sorted(batches, key=lambda name: (names_chips(name), batches[name].nunique())):
        given = as_levels(batches[name])
        if not makes_groups(given):
            continue
        # Each cohort has its own plate 1, and each plate its own chip 1. A barcode is the same everywhere.
        levels = (
            given
            if given.dropna().str.contains(_BARCODE).all()
            else (outer + "/" + given.fillna("")).where(given.notna())
        )
        count, own = levels.nunique(), group_codes(levels)
        small = count * _SMALL_BATCH > levels.count()
        if small and not names_chips(name) and given.nunique() * _SMALL_BATCH <= given.count():
            add_batch(design, given, phenotype)
        if small or (names_chips(name) and (count >= _MANY_CHIPS or _share_within(tested, own) < 0.5)):
            joined = own if clusters is None else _joined(own, clusters)
            if donors is not None and joined.max() == own.max() and _share_within(tested, donors) > 0.9:
                continue  # Each person is compared with themselves, on one chip.
            # Where donors are spread over chips so that all hang together, the chips must be covariates.
            if joined.max() + 1 >= max(3, (min(own.max(), (own if clusters is None else clusters).max()) + 1) / 2):
                clusters = joined
                design.record("clusters", name)
                continue
        add_batch(design, levels.rename(name), phenotype)
        outer = outer + "/" + given.fillna("")
    if fixed := design.added.get("batches"):
        note(f"{prefix}The batches in {listing(fixed)} are covariates.")
    if chips := design.added.get("clusters"):
        note(f"{prefix}The standard errors allow for samples that share their {listing(chips)}.")
    return clusters


def add_batch(design: Adjustments, levels: pd.Series, phenotype: str) -> None:
    """As a covariate. The samples without a level make one of their own."""
    if not design.add(str(levels.name), pd.get_dummies(levels, dtype=float).to_numpy()):
        raise InputError(confounded(phenotype, str(levels.name)))
    design.record("batches", str(levels.name))


def confounded(phenotype: str, batch: str) -> str:
    return (
        f"The effect of {phenotype!r} cannot be told from that of {batch!r}: too few samples differ in it within one "
        f"{batch!r}, so any finding could be technical. If {batch!r} is no batch, name those "
        "that are with --batches, or give --batches none."
    )


def _share_within(values: pd.DataFrame, groups: Positions) -> float:
    """Of the variance of ``values``, in the column where it is least."""
    return float(((values - values.groupby(groups).transform("mean")).var() / values.var()).min())


def _joined(one: Positions, other: Positions) -> Positions:
    """The smallest groups that keep those of both whole."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    size = one.max() + other.max() + 2
    links = coo_array((np.ones(len(one)), (one, one.max() + 1 + other)), shape=(size, size))
    return connected_components(links, directed=False)[1][one].astype(np.intp)


def add_sex(design: Adjustments, sex: pd.Series, phenotype: str, prefix: str) -> list[Term]:
    """Where more of the cases are of one sex, all of X and Y would pass for their disease. Returns any term added.

    A sample of unknown sex is given the mean.
    """
    name, levels = str(sex.name), as_levels(sex)
    columns = pd.get_dummies(levels, dtype=float, drop_first=True).where(levels.notna(), axis=0)
    term, before = (name, columns.fillna(columns.mean()).to_numpy()), len(design.terms)
    if term[1].size and not design.add(*term, _ESSENTIAL):
        note(f"{prefix}These samples cannot tell the effect of {phenotype!r} from that of sex, so sex is left out.")
    if len(design.terms) == before:
        return []
    design.record("sex", name)
    return [term]


def add_subtypes(design: Adjustments, unmerged: pd.DataFrame, prefix: str) -> bool:
    """A shift between two types that were merged would otherwise pass for a change within them."""
    added = design.add("the unmerged fractions", unmerged.to_numpy(), _ESSENTIAL)
    if added:
        note(f"{prefix}The fractions that are adjusted for are the unmerged ones.")
        design.added["unmerged"] = list(unmerged)
    else:
        note(f"{prefix}The samples are too few to adjust for the unmerged fractions, so shifts among them can show.")
    return added


def add_within_types(
    design: Adjustments, covariates: Iterable[Term], age: str | None, panels: list[Floats], prefix: str
) -> None:
    """A covariate that acts in one cell type, and goes with the phenotype, would pass for an effect in that type.

    So each is multiplied by the fractions, as far as the samples allow: linear age first, then the others by how
    closely they go with the phenotype, and last age's bend. ``panels`` are the tested fractions, and any finer ones.
    """
    phenotype, terms = design.tested.sum(axis=1), dict(covariates)
    ages = terms.pop(age, None) if age else None
    # A level with only a few samples has no more to give than its own mean.
    terms = {name: x[:, np.count_nonzero(x, axis=0) >= 2 * design.tested.shape[1]] for name, x in terms.items()}
    closeness = {name: round(np.linalg.norm(phenotype @ np.linalg.qr(x)[0]), 9) for name, x in terms.items()}
    wanted = [(name, terms[name], _USEFUL) for name in sorted(terms, key=lambda name: -closeness[name])]
    if age and ages is not None:
        wanted.insert(0, (age, ages[:, :1], _ESSENTIAL))
    lacking = []
    for name, columns, need in wanted:
        if design.add(f"{name} in each cell type", products(columns, panels[0]), need):
            design.record("within_types", name)
        else:
            lacking.append(name)
    finer = [(name, columns, panel) for panel in panels[1:] for name, columns, _ in wanted]
    for name, columns, panel in finer + ([(age, ages, panels[0])] if age and ages is not None else []):
        design.add(f"{name} in each cell type", products(columns, panel), _FINE)
    if lacking:
        note(f"{prefix}The samples are too few to let {listing(lacking)} act within each cell type.")


def add_within_levels(
    design: Adjustments,
    modifier: Term,
    covariates: Iterable[Term],
    fractions: Floats | None,
    donors: Positions | None,
    prefix: str,
) -> None:
    """A covariate that goes with the phenotype, and acts differently by sex, would pass for an interaction with sex.

    So each is multiplied by the interaction's column too, as far as the samples allow. It is first averaged over a
    donor's samples, since age times the group would otherwise take up the very change over visits that is tested.
    """
    (column, levels), lacking = modifier, []
    wanted = {
        name: x if donors is None else pd.DataFrame(x).groupby(donors).transform("mean").to_numpy()
        for name, x in covariates
        if name != column
    }
    for name, x in (wanted if fractions is None else wanted | {"cell fractions": fractions}).items():
        if design.add(f"{name} by {column}", products(x, levels), _USEFUL):
            design.record("within_levels", name)
        else:
            lacking.append(name)
    if lacking:
        note(f"{prefix}The samples are too few to let the effect of {listing(lacking)} differ by {column!r}.")


def products(columns: Floats, fractions: Floats) -> Floats:
    """Each of ``columns`` times each of ``fractions``, sample by sample."""
    return (columns[:, :, None] * fractions[:, None, :]).reshape(len(columns), -1)
