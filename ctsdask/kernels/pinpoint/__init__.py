"""In which cell types each CpG changes, by empirical Bayes on CellDMC's estimates. docs/pinpoint.md has the model.

``learn`` fits the prior to all the CpGs, ``posterior`` applies it to any block of them, and ``running_mean`` makes
false discovery rates of the local false sign rates.
"""

from ctsdask.kernels.pinpoint.learning import Learned, learn
from ctsdask.kernels.pinpoint.noise import Tests
from ctsdask.kernels.pinpoint.posterior import Posterior, posterior, running_mean

__all__ = ["Learned", "Posterior", "Tests", "learn", "posterior", "running_mean"]
