import numpy as np
from scipy import stats

from ctsdask.kernels.beta_mixture import calibrated, gold_standard

RANKS = np.random.default_rng(0).random((3, 4000))


def mixture(*shapes):
    return np.concatenate([stats.beta.ppf(ranks, *shape) for ranks, shape in zip(RANKS, shapes, strict=True)])


def test_a_compressed_sample_is_moved_back_onto_the_standard_in_the_same_order():
    gold = mixture((3, 50), (12, 12), (45, 4))
    sample = mixture((8, 60), (14, 14), (50, 9))
    result = calibrated(sample, gold_standard(gold), np.arange(len(gold)))
    mapped = (gold < 0.12) | (gold > 0.94)  # quantile to quantile; what lies between is only stretched
    np.testing.assert_allclose(result[mapped], gold[mapped], atol=2e-3)
    assert (np.diff(result[np.argsort(sample)]) >= 0).all()


def test_gaps_stay_and_a_sample_without_classes_gets_nothing():
    gold = mixture((3, 50), (12, 12), (45, 4))
    standard, wanted = gold_standard(gold), np.array([0, 5000, 9000])
    assert np.isnan(calibrated(np.r_[np.nan, gold[1:]], standard, wanted)).tolist() == [True, False, False]
    assert np.isnan(calibrated(np.full(len(gold), 0.5), standard, wanted)).all()
