"""What a test takes from the sheet unasked: donors, batches, labels and controls; and where it asks."""

import numpy as np
import pytest
import statsmodels.formula.api as smf

import ctsdask as cts

AT = np.arange(80)


@pytest.fixture
def ewas(truth):
    def run(columns, **options):
        cohort = truth.isel(cpg=slice(3)).assign_coords({name: ("sample", values) for name, values in columns.items()})
        return cts.ewas(cohort, **{"phenotype": "diagnosis", **options})

    return run


@pytest.mark.parametrize(
    "name",
    [
        "Subject",
        "subject_id",
        "SubjectID",
        "individual",
        "Patient No.",
        "twin pair",
        "pair id:ch1",
        "FID",
        "family",
        "bcr_patient_barcode",
        "case_submitter_id",
        "patient_id_anon",
        "donor.x",
        "PTID",
        "twin set",
        "sibling pair",
        "SubjID",
        "familyid",
    ],
)
def test_a_column_of_people_is_known_by_its_name(ewas, name):
    effects = ewas({name: AT // 2})
    assert effects.attrs["donor"] == name
    np.testing.assert_allclose(effects["se"], ewas({"whose": AT // 2}, donor="whose")["se"])
    assert "donor" not in ewas({name: AT}).attrs


@pytest.mark.parametrize(
    "columns",
    [
        {"patient": np.where(AT % 2, "yes", "no")},
        {"twin": AT % 2 + 1},
        {"twin_id": AT % 2 + 1},
        {"family history": AT % 9},
        {"patient age": AT % 9},
    ],
)
def test_what_only_sounds_like_people_is_left_alone(ewas, columns):
    assert "donor" not in ewas(columns).attrs


def test_families_go_before_their_members_and_the_unrelated_are_no_family(ewas):
    assert ewas({"subject": AT // 2, "family_id": AT // 4}).attrs["donor"] == "family_id"
    assert ewas({"IID": AT % 3 + 1, "FID": AT // 3}).attrs["donor"] == "FID"
    coded, own = (ewas({"family_id": np.where(AT < 40, AT // 2 + 1, rest)}) for rest in (0, AT))
    np.testing.assert_allclose(coded["se"], own["se"])


@pytest.mark.parametrize(
    ("columns", "options", "question"),
    [
        ({"patient": np.resize(["AD", "MCI", "well"], 80)}, {}, '--donor "patient".*--donor none'),
        ({"subject": AT // 2, "pair": AT % 40}, {}, "could each say.*--donor"),
        ({"smoking": AT % 3}, {"covariates": "smoking"}, '--categorical "smoking" or --numeric "smoking"'),
        ({"disease_status": AT % 3}, {"phenotype": "disease_status"}, "labels or amounts"),
        ({"age": np.full(80, np.nan), "age:ch1": AT + 20.0}, {}, '--age-column "age:ch1".*--age-model none'),
    ],
)
def test_a_guess_that_is_in_doubt_is_a_question(ewas, columns, options, question):
    with pytest.raises(cts.InputError, match=question):
        ewas(columns, **options)


def test_each_question_has_an_answer(ewas):
    as_amount, as_labels = ewas({"z": AT % 3}, covariates="z"), ewas({"z": (AT % 3).astype(str) + "x"}, covariates="z")
    for name, options, expected in [
        ("smoking", {"numeric": "smoking"}, as_amount),
        ("smoking", {"categorical": "smoking"}, as_labels),
        ("race", {}, as_labels),
        ("Ethnicity code", {}, as_labels),
        ("scan_batch", {}, as_labels),
        ("race", {"numeric": "race"}, as_amount),
        ("batch size", {}, as_amount),
    ]:
        np.testing.assert_allclose(ewas({name: AT % 3}, covariates=name, **options)["t"], expected["t"])
    unread = {"age": np.full(80, np.nan), "age:ch1": AT + 20.0}
    assert ewas(unread, covariates="age:ch1").attrs["covariates"] == ["age:ch1", "sex"]
    assert ewas(unread, age_model="none").attrs["covariates"] == ["sex"]


@pytest.mark.parametrize(
    ("level", "baseline"),
    [
        ("AD", "CN"),
        ("HCC", "NC"),
        ("DM", "ND"),
        ("ASD", "TD"),
        ("ever", "never"),
        ("post", "pre"),
        ("post-treatment", "Pre-treatment"),
        ("adenoma", "benign"),
        ("benign", "normal"),
        ("pre-eclampsia", "term control"),
    ],
)
def test_controls_are_known_by_their_usual_names(ewas, level, baseline):
    assert ewas({"x": np.where(AT % 2, level, baseline)}, phenotype="x").attrs["contrast"] == f"{level} vs {baseline}"


def test_batches_are_covariates_and_no_sample_is_lost_to_them(ewas, truth):
    plate = np.where(AT % 11, AT % 4, np.nan)
    columns = {"Sample_Plate": plate, "scan_batch": AT // 40, "Sentrix_Position": np.char.mod("R0%dC01", AT % 6 + 1)}
    effects = ewas(columns)
    assert (effects.attrs["batches"], effects["n"][0]) == (["scan_batch", "Sample_Plate"], 80)
    table = (
        truth["beta"][0]
        .astype(float)
        .to_dataframe()
        .assign(plate=np.nan_to_num(plate + AT // 40 * 4, nan=9), batch=AT // 40)
    )
    theirs = smf.ols("beta ~ I(diagnosis == 'case') + age + sex + C(plate) + batch", table).fit(cov_type="HC2")
    np.testing.assert_allclose(effects["t"][0], theirs.tvalues.filter(like="diagnosis").item(), rtol=1e-6)
    for options in ({"batches": "none"}, {"classic": True, "covariates": "sex"}):
        np.testing.assert_allclose(ewas(columns, **options)["estimate"], ewas({})["estimate"])
    np.testing.assert_allclose(ewas({"run": AT % 4, "plate": AT % 3}, batches="run")["t"], ewas({"plate": AT % 4})["t"])


@pytest.mark.parametrize(
    "name", ["SentrixBarcode_A", "Slide.x", "Batch (scan)", "Plate_EPIC", "batch_methylation", "plateid"]
)
def test_a_batch_is_known_by_its_name(ewas, name):
    assert ewas({name: AT % 4}).attrs["batches"] == [name]


def test_plates_are_taken_within_cohorts_and_chips_within_plates(ewas):
    numbered, unique = (
        {"cohort": np.where(AT < 40, "a", "b"), "plate": plate} for plate in (AT % 2, AT % 2 + AT // 40 * 2)
    )
    np.testing.assert_allclose(ewas(numbered)["t"], ewas(unique)["t"])
    numbered, unique = ({"plate": AT // 40, "chip": chip} for chip in (AT // 4 % 10, AT // 4 + 9297949000))
    np.testing.assert_allclose(ewas(numbered)["t"], ewas(unique)["t"])


def test_named_batches_may_be_nested_in_a_classic_test_and_must_have_repeats(ewas):
    both = ewas({"run": AT // 40, "tray": AT // 10}, batches="run,tray", classic=True)
    np.testing.assert_allclose(both["t"], ewas({"plate": AT // 10}, covariates="plate", classic=True)["t"])
    with pytest.raises(cts.InputError, match="names no batches"):
        ewas({"pc1": AT / 7}, batches="pc1")


def test_a_model_without_age_names_a_column_of_age_bands(ewas):
    effects = ewas({"age": np.full(80, np.nan), "age_group": np.where(AT % 2, "20-29", "30-39")})
    assert any("no age. If 'age_group'" in note for note in effects.attrs["provenance"]["notes"])


def test_many_chips_are_clusters_and_a_few_are_covariates(ewas):
    np.testing.assert_allclose(ewas({"Slide": AT // 4})["se"], ewas({"donor": AT // 4})["se"])
    np.testing.assert_allclose(ewas({"Slide": AT // 16})["se"], ewas({"plate": AT // 16})["se"])


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({"x": AT // 20 % 2, "plate": AT // 20}, {}),
        ({"x": AT // 20 % 2, "plate": AT // 20}, {"covariates": "plate"}),
        ({"x": (AT < 41) * 1, "plate": AT // 40}, {}),
        ({"x": (AT < 8) * 1, "chip": AT // 8}, {}),
        ({"x": AT // 40, "chip": AT // 40}, {}),
        ({"x": AT // 40, "batch": np.where(AT < 40, "B2", None)}, {}),
        ({"x": AT // 40, "chip_rounded": np.where(AT < 40, 2.01869e11, 2.0187e11)}, {}),
    ],
)
def test_a_phenotype_that_cannot_be_told_from_the_batch_is_an_error(ewas, columns, options):
    with pytest.raises(
        cts.InputError, match=r"'x' cannot be told from that of '(plate|chip|batch)\w*'.*--batches none"
    ):
        ewas(columns, phenotype="x", **options)
    assert ewas(columns, phenotype="x", batches="none")["p"].notnull().all()


def test_in_celldmc_covariates_act_within_each_type_and_merged_types_are_adjusted_for_apart():
    cohort = cts.simulate(8, 90, cell_types=4).compute().assign_coords(plate=("sample", np.arange(90) % 3))
    table = cohort["fraction"].to_pandas().set_axis(list("abcd"), axis=1)
    options = {"phenotype": "diagnosis", "covariates": "sex", "fractions": table, "merge": "m=c+d"}
    effects = cts.celldmc(cohort, **options)
    assert (effects.attrs["within_types"], effects.attrs["unmerged"]) == (["age", "sex"], list("abcd"))
    table = table.join(cohort["beta"][0].astype(float).to_dataframe()).eval("m = c + d")
    table = table.assign(x=(table["diagnosis"] == "case") * 1.0, male=(table["sex"] == "male") * 1.0)
    theirs = smf.ols("beta ~ a + b + c + C(plate) + (a + b + m):(age + male + x)", table).fit(cov_type="HC2")
    np.testing.assert_allclose(effects["t"][0], theirs.tvalues[["a:x", "b:x", "m:x"]], rtol=1e-6)


def test_fractions_that_were_merged_earlier_are_still_adjusted_for_apart(data, real, store):
    cohort = real("LiuDataSub.m.rda")
    cohort = cohort.assign_coords(x=("sample", np.arange(50) % 2))
    merge = "granulocyte=neutrophil+eosinophil,lymphocyte=b+nk+cd4t+cd8t"
    seven = cts.deconvolve(cohort, reference="blood7")
    expected = cts.celldmc(cohort, phenotype="x", fractions=seven, merge=merge)
    assert len(expected.attrs["unmerged"]) == 7
    for fractions in ("blood3", cts.merge_types(seven, merge), cts.deconvolve(cohort, reference="blood7", merge=merge)):
        np.testing.assert_allclose(
            cts.celldmc(cohort, phenotype="x", fractions=fractions)["t"], expected["t"], atol=1e-6
        )


def test_a_result_says_its_method_and_a_classic_one_has_a_name_of_its_own(ewas):
    ours, classic = ewas({}), ewas({}, classic=True)
    assert (ours.attrs["inference"], classic.attrs["inference"]) == ("calibrated", "classic")
    assert classic.attrs["name"].startswith("ewas-diagnosis-classic")
