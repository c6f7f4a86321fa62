import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

import ctsdask as cts


def cohort(seed, **options):
    return cts.simulate(400, 70, seed=seed, dmct_share=0.15, **options).assign_attrs(cohort=f"c{seed}").compute()


def celldmc(data, **options):
    return cts.celldmc(data, fractions=data[["fraction"]], **{"phenotype": "age"} | options)


def kept(result, store):
    json.dumps(result.attrs, allow_nan=False)
    table = cts.to_table(result)
    pd.testing.assert_frame_equal(cts.to_table(cts.open_result(store, cts.save(result, store))), table)
    return table


def test_the_mean_of_the_hits_follows_age_in_another_cohort(store):
    effects, other = celldmc(cohort(0)), cohort(2).isel(cpg=slice(350, None, -1)).drop_vars("sex")
    table = kept(cts.validate(effects, cohorts=[other, cohort(3, missing=0.3)]), store)
    assert table["agrees"].all()
    assert (table["fdr"] < 0.001).all()
    glial = effects.sel(cell_type="glial")
    hypo = other.indexes["cpg"].intersection(
        glial.indexes["cpg"][((glial["fdr"] < 0.05) & (glial["estimate"] < 0)).values]
    )
    means = other["beta"].sel(cpg=hypo).astype(float).mean("cpg").values
    line = stats.linregress(other["age"], means)
    se = sm.OLS(means, sm.add_constant(other["age"].values)).fit(cov_type="HC2").bse[1]
    row = table.set_index(["cohort", "cell_type", "direction"]).loc["c2", "glial", "hypo"]
    assert list(row[["estimate", "se", "r", "hits"]]) == pytest.approx([line.slope, se, line.rvalue, len(hypo)])
    with pytest.raises(cts.InputError, match="same samples"):
        cts.validate(effects, cohorts=cohort(0))


def test_overlap_counts_hits_and_signs_among_what_both_tested(store):
    first = celldmc(cohort(0), phenotype="diagnosis")
    second = celldmc(cohort(2), phenotype="diagnosis", baseline="case").isel(cpg=slice(100, None))
    table = kept(cts.validate([first, second]), store).set_index(["cohort_a", "cell_type_a", "cohort_b", "cell_type_b"])
    assert len(table) == 3 + 3 + 3
    a, b = ((each["fdr"].sel(cell_type="neuronal") < 0.05).values[-300:] for each in (first, second))
    row = table.loc["c0", "neuronal", "c2", "neuronal"]
    expected = stats.fisher_exact([[(a & b).sum(), (a & ~b).sum()], [(~a & b).sum(), (~a & ~b).sum()]], "greater")
    assert list(row[["hits_a", "hits_b", "overlap", "background"]]) == [a.sum(), b.sum(), (a & b).sum(), 300]
    assert list(row[["odds_ratio", "p"]]) == pytest.approx(list(expected), rel=1e-7, abs=0)
    assert row["concordant"] == row["overlap"] > 5
    assert row["concordance_p"] == pytest.approx(0.5 ** row["overlap"])
    assert len(cts.to_table(cts.validate(first))) == 3


def test_specificity_is_weighted_least_squares_of_r_in_controls(store):
    effect = cohort(0)["age_effect"].sum("cell_type").to_series().loc[lambda values: values != 0]
    clock = cts.Clock(name="own", cpgs=list(effect.index), weights=list(effect))
    cohorts = [
        cohort(seed, age_effect=0.004 if seed < 2 else 0.0002).isel(sample=slice(40 + 6 * seed)) for seed in range(5)
    ]
    cohorts = [each.assign_attrs(tissue="liver" if seed < 2 else "blood") for seed, each in enumerate(cohorts)]
    options = {"clocks": [clock], "target": "tissue=Liver", "controls": "diagnosis=control"}
    result = cts.validate(cohorts, **options, classic=True).sel(clock="own")
    ages = [cts.predict(each, clocks=clock, where="diagnosis=control") for each in cohorts]
    r = [np.corrcoef(each["dnam_age"][:, 0], each["age"])[0, 1] for each in ages]
    fit = sm.WLS(r, sm.add_constant([1.0, 1, 0, 0, 0]), [each.sizes["sample"] for each in ages]).fit()
    np.testing.assert_allclose(result["r"], r)
    assert [result[name] for name in ("estimate", "se", "p")] == pytest.approx(
        [fit.params[1], fit.bse[1], fit.pvalues[1]]
    )
    assert kept(cts.validate(ages, target="c0,c1"), store)["estimate"].iloc[0] == pytest.approx(fit.params[1])
    with pytest.raises(cts.InputError, match="some of the target and some not"):
        cts.validate(ages, target="tissue=brain")


@pytest.mark.parametrize("targets", [1, 3])
def test_specificity_of_cohorts_of_one_size_is_welchs_test_or_for_a_lone_target_students(targets):
    effect = cohort(0)["age_effect"].sum("cell_type").to_series().loc[lambda values: values != 0]
    clock = cts.Clock(name="own", cpgs=list(effect.index), weights=list(effect))
    ages = [cts.predict(cohort(seed, age_effect=0.0001 * (7 - seed)), clocks=clock) for seed in range(7)]
    result = cts.validate(ages, target=[f"c{seed}" for seed in range(targets)]).sel(clock="own")
    theirs = stats.ttest_ind(result["r"][:targets], result["r"][targets:], equal_var=targets == 1)
    assert [result[name] for name in ("t", "df", "p")] == pytest.approx([theirs.statistic, theirs.df, theirs.pvalue])


@pytest.mark.parametrize("as_table", [False, True])
@pytest.mark.parametrize(("found_by", "tested_by"), [("case", None), (None, "case"), ("case", "case"), (None, None)])
def test_replication_does_not_depend_on_the_baselines(found_by, tested_by, as_table):
    first, other = (cohort(seed, disease_effect=0.3) for seed in (0, 2))
    effects = cts.ewas(first, phenotype="diagnosis", baseline=found_by)
    given = cts.to_table(effects) if as_table else effects
    result = cts.validate(given, cohorts=other, phenotype="diagnosis", baseline=tested_by)
    assert result["agrees"].all()
    assert (result["p"] < 1e-6).all()


def test_a_table_is_replicated_against_age_only_if_it_says_so():
    first, other = cohort(0, disease_effect=0.3), cohort(2)
    of_age, of_disease = (cts.to_table(cts.ewas(first, phenotype=name)) for name in ("age", "diagnosis"))
    assert cts.validate(of_age, cohorts=other)["agrees"].all()
    for table in (of_disease, of_age.drop(columns="contrast")):
        with pytest.raises(cts.InputError, match="--phenotype"):
            cts.validate(table, cohorts=other)


def test_groups_that_recur_are_named_with_their_cohorts():
    result = cts.validate(celldmc(cohort(0)), cohorts=[cohort(2), cohort(3)], by="sex")
    assert sorted(result["cohort"].values) == ["c2: female", "c2: male", "c3: female", "c3: male"]


def test_specificity_leaves_out_only_the_training_part_of_a_combined_cohort():
    cohorts = [cohort(seed, age_noise=3) for seed in range(4)]
    clock = cts.train(cohorts[0], features="all")
    apart = cts.validate(cohorts, clocks=clock, target="c1")
    joined = cts.validate(cts.combine(cohorts), clocks=clock, target="c1", by="cohort")
    assert np.isnan(joined["r"].values[:, 0]).tolist() == [True, False, False, False]
    np.testing.assert_allclose(joined["r"], apart["r"], rtol=1e-6)
