"""Cox models as fitters: the classic Wald test, and a score test that holds its level."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from ctsdask.core.arrays import Floats
from ctsdask.kernels.cox import NullModel, fit_hazards, fit_null
from ctsdask.kernels.least_squares import Fit
from ctsdask.kernels.tails import t_margin, t_test_p
from ctsdask.models.design import Design

if TYPE_CHECKING:
    from ctsdask.models.fitters import ByRow, Fitter

_OWN = "cox_"  # sets this fitter's arrays apart from those of its score test


@dataclass(frozen=True)
class CoxFit(Fit):
    events: Floats
    sd: Floats


def null_model(design: Design) -> NullModel:
    assert design.survival is not None
    return fit_null(design.matrix[:, 1:-1], design.survival.ranks, design.survival.events, design.samples)


def score_design(design: Design, null: NullModel) -> Design:
    """The design in which a CpG's effect is, but for a factor, its score in the Cox model: Σ β × martingale residual.

    Regressing β on those residuals takes the outcome as given and the noise of β as random. So few events, and a model
    of the hazard that is not quite right, do no harm; and the sandwich allows for skewed noise and for donors.
    """
    return replace(design, matrix=np.column_stack([design.matrix[:, :-1], null.residuals]), survival=None)


@dataclass(frozen=True)
class Cox:
    null: NullModel
    score: "Fitter | None" = None
    """Of the ``score_design``. Without it the test is Wald's, as in R's coxph."""

    def __call__(self, block: np.ndarray) -> "ByRow":
        own = {_OWN + name: values for name, values in vars(fit_hazards(block, self.null)).items()}
        return own if self.score is None else own | self.score(block)

    def finish(self, rows: "ByRow") -> CoxFit:
        estimate, se, n, events, sd = (rows[_OWN + name] for name in ("estimate", "se", "n", "events", "sd"))
        df = np.full(len(n), np.inf)
        if self.score is not None:
            classic = rows["variance"][0].copy()
            score = self.score.finish({name: values for name, values in rows.items() if not name.startswith(_OWN)})
            se, df = se * _widening(estimate / se, score.t[0], score.se[0] ** 2 / classic), score.df[0]
        t = estimate / se
        estimate, df = (np.where(np.isnan(t), np.nan, each) for each in (estimate, df))
        p = t_test_p(t, df)
        return CoxFit(estimate[None], se[None], t[None], p[None], df[None], n, p, events, sd)


def _widening(wald: Floats, score: Floats, ratio: Floats) -> Floats:
    """What to multiply a standard error by, so that estimate / se is the score test's t; at least 1.

    A smaller one would do for the test, but would make the interval of a strong effect too short.

    Near 0 the two t cannot be divided, and with missing values even their signs can differ. There the variance is
    widened by the ``ratio`` of the sandwich to the classic variance.
    """
    floor = 0.1 * np.exp(-(score**2))
    return np.maximum(np.sqrt((wald**2 + floor * ratio) / (score**2 + floor)), 1)


def hazard_ratios(estimate: Floats, se: Floats, df: Floats, sd: Floats) -> dict[str, Floats]:
    """Per unit and per ``sd``, each with its 95% interval."""
    margin = se * t_margin(df.ravel()).reshape(df.shape)
    with np.errstate(over="ignore"):
        return {
            f"hazard_ratio{per}{end}": np.exp(unit * (estimate + sign * margin))
            for per, unit in (("", 1.0), ("_per_sd", sd))
            for end, sign in (("", 0), ("_low", -1), ("_high", 1))
        }
