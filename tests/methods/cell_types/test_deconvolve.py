import numpy as np
import pandas as pd
import pytest

import ctsdask as cts
from ctsdask.catalog.references import REFERENCES, load_reference
from ctsdask.methods.simulation.simulate import true_reference


def assert_as_r(fractions, expected, tolerance):
    """R's cell types are in our order."""
    ours = fractions["fraction"].sel(sample=expected.index.values).values
    known = expected.notna().to_numpy()
    np.testing.assert_allclose(ours[known], expected.to_numpy()[known], atol=tolerance)


def expected(data, name):
    return pd.read_csv(data / f"expected/fractions_{name}.csv", index_col="sample")


@pytest.mark.parametrize(("method", "tolerance"), [("rpc", 1e-5), ("cp", 1e-5), ("cbs", 2e-3)])
def test_blood_agrees_with_epidish(method, tolerance, data, real):
    fractions = cts.deconvolve(real("LiuDataSub.m.rda"), reference="Blood7", method=method)
    assert_as_r(fractions, expected(data, f"liu_blood7_{method}"), tolerance)
    np.testing.assert_allclose(fractions["coverage"], 326 / 333)
    assert fractions.attrs["provenance"]["notes"] == []


@pytest.mark.parametrize("reference", ["hibed3", "hibed7"])
@pytest.mark.parametrize(("cohort", "file"), [("murphy", "MurphyGSE88890.rda"), ("pai", "PaiGSE112179.rda")])
def test_brain_agrees_with_hibed(cohort, file, reference, data, real):
    fractions, theirs = cts.deconvolve(real(file), reference=reference), expected(data, f"{cohort}_{reference}")
    if reference == "hibed7":
        # Where a split is undetermined R gives NA or 0 for all the children, and we share the parent evenly.
        parents = cts.deconvolve(real(file), reference="hibed3")["fraction"].to_pandas()
        np.testing.assert_allclose(fractions["fraction"].sum("cell_type"), parents.sum(axis=1), atol=1e-12)
        for children in (theirs.columns[:2], theirs.columns[2:5]):
            undetermined = (theirs[children].sum(axis=1) == 0) & fractions["even_split"].to_series()
            theirs.loc[undetermined, children] = np.nan
    assert_as_r(fractions, theirs, 1e-3)


def test_a_hierarchical_reference_agrees_with_hepidish(data, real):
    fractions = cts.deconvolve(real("DummyBeta.m.rda"), reference="epithelial9")
    assert_as_r(fractions, expected(data, "dummy_hierarchical_rpc"), 1e-4)


def test_episcore_agrees_with_r_and_calls_out_the_wrong_tissue(data, real):
    cortex = real("MethylationDataExample55.rda")
    fractions = cts.deconvolve(cortex, reference="episcore-liver")
    assert_as_r(fractions, expected(data, "horvath55_episcore_liver"), 1e-4)
    assert "fits badly" in " ".join(fractions.attrs["provenance"]["notes"])
    with pytest.raises(cts.InputError, match=r"singular.*cannot tell"):
        cts.deconvolve(cortex, reference="episcore-brain")


@pytest.mark.parametrize("name", [name for name in REFERENCES if not name.startswith("episcore")])
def test_each_published_reference_recovers_a_mixture_of_its_own_types(name, request):
    if not REFERENCES[name].bundled:
        request.getfixturevalue("data")
    reference = load_reference(name)
    cohort = cts.simulate(10, 6, cell_types=reference.profiles, noise=0.005)
    fractions = cts.deconvolve(cohort, reference=reference.profiles if reference.splits else name)
    truth = cts.merge_types(cohort[["fraction"]], reference.merge)
    np.testing.assert_allclose(fractions["fraction"], truth["fraction"], atol=0.03)
    assert list(fractions["cell_type"].values) == list(truth["cell_type"].values)


def test_every_episcore_tissue_loads(data):
    references = [load_reference(name) for name in REFERENCES if name.startswith("episcore")]
    assert len(references) == 14
    assert all(
        len(r.profiles) >= 10 and r.profiles.notna().all(axis=None) and (r.weights > 0.4).all() for r in references
    )


@pytest.mark.parametrize("method", ["rpc", "cp", "cbs"])
def test_a_reference_file_recovers_planted_fractions_despite_gaps(method, tmp_path):
    cohort = cts.simulate(600, 12, missing=0.15)
    true_reference(cohort).iloc[::-1].to_csv(tmp_path / "mine.tsv", sep="\t")
    fractions = cts.deconvolve(cohort, reference=tmp_path / "mine.tsv", method=method)
    np.testing.assert_allclose(fractions["fraction"], cohort["fraction"], atol=0.04)
    assert fractions["fit_error"].median() == pytest.approx(0.02, abs=0.003)
    assert fractions["coverage"].mean() == pytest.approx(0.85, abs=0.03)
    assert (fractions["age"] == cohort["age"]).all()


def test_cp_can_be_held_to_a_sum_of_one(truth):
    dim = truth.assign(beta=truth["beta"] * 0.9)
    sums = [
        cts.deconvolve(dim, reference=true_reference(truth), method="cp", sum_to_one=held)["fraction"].sum("cell_type")
        for held in (False, True)
    ]
    np.testing.assert_allclose(sums[0], 0.9, atol=0.02)
    np.testing.assert_allclose(sums[1], 1, atol=1e-12)


def test_a_split_shares_a_type_among_its_subtypes(truth):
    full = true_reference(truth)
    top = pd.DataFrame({"neuronal": full["neuronal"], "other": full.iloc[:, 1:].mean(axis=1)})
    parents = cts.deconvolve(truth, reference=top)["fraction"].to_pandas()
    children = cts.deconvolve(truth, reference=full.iloc[:, 1:])["fraction"].to_pandas()
    both = cts.deconvolve(truth, reference=top, split={"other": full.iloc[:, 1:]})
    expected = parents[["neuronal"]].join(children.fillna(0.5).mul(parents["other"], axis=0))
    np.testing.assert_allclose(both["fraction"], expected)
    undetermined = children["glial"].isna() & (parents["other"] > 1e-4)
    assert undetermined.any()
    np.testing.assert_array_equal(both["even_split"], undetermined)


def test_a_sample_with_too_few_markers_gets_a_reason_and_harms_no_other(truth):
    cohort = truth.copy(deep=True)
    cohort["beta"][8:, 0] = np.nan
    fractions, intact = (cts.deconvolve(c, reference=true_reference(truth)) for c in (cohort, truth))
    assert fractions["fraction"][0].isnull().all()
    assert "fewer than 10" in fractions["reason"].values[0]
    np.testing.assert_allclose(fractions["fraction"][1:], intact["fraction"][1:], atol=1e-10)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda r: r.rename(index=lambda cpg: cpg.replace("cg0", "cg9")), "more than 0 of the 150 markers"),
        (lambda r: r.assign(twin=r["glial"]), "singular.*'glial' and 'twin'"),
        (lambda r: np.log2(r / (1 - r)), "not β"),
        (lambda r: r[["glial"]], "two or more cell types"),
        (lambda r: "blood8", "Did you mean 'blood"),
    ],
)
def test_an_unusable_reference_is_refused(truth, change, message):
    with pytest.raises(cts.InputError, match=message):
        cts.deconvolve(truth, reference=change(true_reference(truth)))


def test_the_wrong_reference_is_called_out(truth):
    other = true_reference(truth).set_axis(truth.indexes["cpg"][~truth["marker"].values][:150])
    assert "fits badly" in cts.deconvolve(truth, reference=other, method="cp").attrs["provenance"]["notes"][0]
    with pytest.raises(cts.InputError, match="looks like none of the reference's cell types"):
        cts.deconvolve(truth, reference=other)
    blood = cts.simulate(10, 5, cell_types=load_reference("blood6").profiles).assign_attrs(tissue="Frontal cortex")
    assert "made for blood" in cts.deconvolve(blood, reference="blood6").attrs["provenance"]["notes"][0]
