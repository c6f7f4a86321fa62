"""How the cell types' estimates of one CpG go together. It depends on the design alone."""

import numpy as np

from ctsdask.core.arrays import Floats
from ctsdask.kernels.sandwich import prepare
from ctsdask.models.design import Design
from ctsdask.models.fitters import Fitter, ModeratedSandwich


def type_correlation(design: Design, fitter: Fitter) -> Floats:
    """term × cell type × cell type, in the order of the design's contrasts, for a CpG with no missing value."""
    prepared = fitter.prepared if isinstance(fitter, ModeratedSandwich) else prepare(design.matrix, design.effects)
    directions = prepared.contrasts[: design.tested]
    directions = directions / np.linalg.norm(directions, axis=1, keepdims=True)
    terms = np.array([contrast.term for contrast in design.contrasts])
    by_term = np.stack([directions[terms == term] for term in dict.fromkeys(terms)])
    return by_term @ by_term.mT
