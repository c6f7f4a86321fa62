"""How a model is read from the options and the sheet, and what is refused."""

import numpy as np
import pytest

import ctsdask as cts


@pytest.fixture
def small(truth):
    return truth.isel(cpg=slice(5))


def with_column(cohort, **columns):
    return cohort.assign_coords(
        {
            k: ("sample", np.resize(np.array(v, dtype=object if isinstance(v[0], str) else None), 80))
            for k, v in columns.items()
        }
    )


def notes(result):
    return " ".join(result.attrs["provenance"]["notes"])


@pytest.mark.parametrize(
    ("level", "baseline"),
    [
        ("AD", "control"),
        ("Parkinson's disease (PD)", "PD-free control"),
        ("abnormal", "normal"),
        ("cancer", "Healthy"),
        ("affected", "unaffected"),
        ("current", "never"),
        ("diabetic", "non-diabetic"),
        ("Not healthy", "sane"),
        ("yes", "no"),
        ("male", "female"),
        (True, False),
        (2, 1),
    ],
)
def test_the_level_that_reads_as_control_is_the_baseline(small, level, baseline):
    cohort = with_column(small, group=[level, baseline]).drop_vars("sex")
    effects = cts.ewas(cohort, phenotype="group", age_model="none")
    assert effects.attrs["contrast"] == f"{level} vs {baseline}"
    beta = cohort["beta"].values.astype(float)
    np.testing.assert_allclose(effects["estimate"], beta[:, ::2].mean(axis=1) - beta[:, 1::2].mean(axis=1))


def test_baseline_turns_the_effect_round(small):
    usual, turned = (cts.ewas(small, phenotype="diagnosis", baseline=level) for level in (None, "CASE"))
    assert turned.attrs["contrast"] == "control vs case"
    np.testing.assert_allclose(turned["estimate"], -usual["estimate"])
    assert turned.attrs["name"] != usual.attrs["name"] == "ewas-diagnosis-" + usual.attrs["name"][-6:]


def test_samples_that_lack_a_value_are_left_out_and_counted(small):
    cohort = small.assign_coords(bmi=("sample", np.r_[np.full(7, np.nan), np.arange(73.0)]))
    effects = cts.ewas(cohort, phenotype="age", covariates="bmi", fractions=small["fraction"].to_pandas().iloc[:-3])
    assert (effects["n"] == 70).all()
    assert "10 of 80 samples: 7 without 'bmi', 3 without fractions" in notes(effects)


def test_a_constant_covariate_or_adjusting_fraction_is_dropped_with_a_note(small):
    fractions = small["fraction"].to_pandas()
    effects = cts.ewas(
        with_column(small, lab=["x"]), phenotype="age", covariates="lab", fractions=fractions.assign(baso=0)
    )
    np.testing.assert_allclose(effects["t"], cts.ewas(small, phenotype="age", fractions=fractions)["t"])
    assert "'lab' is the same" in notes(effects)
    assert "'baso' is the same" in notes(effects)


@pytest.mark.parametrize(
    ("where", "n"),
    [
        ("arm=a", 20),
        ("ARM == A", 20),
        ("arm=a,b", 40),
        ("arm!=a", 40),
        ("arm=c, d", 20),
        (["arm=a,b", "dose>1"], 20),
        ("dose=2.0", 40),
        ({"arm": ["a", "b"]}, 40),
    ],
)
def test_where_chooses_samples(small, where, n):
    cohort = with_column(small, arm=["a", "b", "c, d", None], dose=[1, 2])
    assert cts.ewas(cohort, phenotype="age", where=where)["n"][0] == n


def test_a_group_with_nothing_to_fit_is_left_out_with_a_note(small):
    effects = cts.ewas(with_column(small, lab=["big"] * 78 + ["tiny"] * 2), phenotype="age", by="lab")
    assert list(effects["cohort"].values) == ["big"]
    assert "lab = tiny: 2 samples are too few" in notes(effects)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"phenotype": "agee"}, "no sample sheet column 'agee'. Did you mean 'age'"),
        ({"phenotype": "diagnosis", "where": "diagnosis=case"}, "only the value 'case'"),
        ({"phenotype": "diagnosis", "baseline": "healthy"}, "no level 'healthy'"),
        ({"covariates": "arm,twin"}, "'arm' and 'twin' are collinear"),
        ({"covariates": "age"}, "is the phenotype"),
        ({"covariates": "bmi"}, "numbers but also '<15'"),
        ({"categorical": "arm"}, "--covariates too"),
        ({"where": "age>86"}, "too few for a model with 6 columns.*--merge"),
        ({"where": "age>200"}, "No sample meets"),
        ({"where": "arm=z"}, "No sample has arm = 'z'"),
        ({"where": "arm>1"}, "holds text"),
        ({"where": "age>__import__('os')"}, "is not a number"),
        ({"where": "age"}, "Cannot read the condition"),
        ({"merge": "x=glia+neuronal"}, "Did you mean 'glial'"),
        ({"merge": "glial=neuronal+endothelial_stromal"}, "already a type 'glial'"),
        ({"fractions": "hibed4"}, "not a reference, a saved result, a file"),
    ],
)
def test_a_mistake_is_named_with_its_remedy(small, options, message):
    cohort = with_column(small, arm=["a", "b", "c"], twin=["x", "y", "y"], bmi=["<15", *map(str, range(20, 30))])
    with pytest.raises(cts.InputError, match=message):
        cts.celldmc(cohort, **{"phenotype": "age", "fractions": small, **options})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda f: f.assign(basophil=0), "'basophil' is 0 in all 80 samples.*\n.*--merge"),
        (lambda f: f.assign(glial=f["glial"] - 0.3, neuronal=f["neuronal"] + 0.3), "negative values.*'glial'"),
        (lambda f: f.drop(columns="glial"), "A cell type is missing"),
        (lambda f: f.assign(total=1.0), "not a cell type"),
        (lambda f: f.to_numpy(), "need their sample ids"),
        (lambda f: f.rename(index=lambda name: name[::-1] + "x"), "match"),
    ],
)
def test_unusable_fractions_are_refused(small, change, message):
    with pytest.raises(cts.InputError, match=message):
        cts.celldmc(small, phenotype="age", fractions=change(small["fraction"].to_pandas()))


def test_fractions_come_alike_from_a_file_the_sheet_and_a_merge(small, tmp_path):
    table = small["fraction"].to_pandas()
    expected = cts.celldmc(small, phenotype="age", fractions=table)["t"]
    (table.sample(frac=1, random_state=0) * 100).to_csv(tmp_path / "f.csv", sep=";", decimal=",")
    in_sheet = small.assign_coords({name: ("sample", column.values) for name, column in table.items()})
    halves = table.assign(**{"glial": table["glial"] * 0.3, "CD34+ x": table["glial"] * 0.7})
    for cohort, options in [
        (small, {"fractions": tmp_path / "f.csv"}),
        (in_sheet, {"fractions": list(table)}),
        (small, {"fractions": halves, "merge": "glial=CD34+ x+GLIAL"}),
    ]:
        np.testing.assert_allclose(cts.celldmc(cohort, phenotype="age", **options)["t"], expected, atol=1e-8)


def test_different_analyses_have_different_default_names(store, truth):
    cohort = cts.open_cohort(store)
    variants = [
        {},
        {"covariates": "sex"},
        {"where": "age>30"},
        {"by": "sex"},
        {"exclude": ["cg00000001"]},
        {"fractions": truth},
    ]
    names = [cts.ewas(cohort, phenotype="age", **options).attrs["name"] for options in variants]
    names.append(cts.ewas(cohort.isel(sample=slice(60)), phenotype="age").attrs["name"])
    assert names[0] == "ewas-age"
    assert len(set(names)) == len(names)
