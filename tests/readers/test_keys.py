import numpy as np
import pandas as pd
import pytest

import ctsdask as cts
from ctsdask.kinds.cohort import sample_sheet
from ctsdask.readers.samples.chips import rounded_columns
from ctsdask.readers.samples.phenotypes import age_like, harmonise
from ctsdask.store.create import create_store

IDS = ["GSM1", "GSM2", "GSM3"]
PLAIN = {"age": [40, 50, 60], "sex": ["female", "male", "female"], "smoker": ["no", "yes", "no"]}
CELLS = {
    "characteristics_ch1": ["age: 40", "gender: Male", "Age: 60"],
    "characteristics_ch1.1": ["gender: Female", "age: 50", "gender: Female"],
    "characteristics_ch1.2": ["smoker: no", "smoker: yes", "smoker: no"],
}


def decorated(form):
    return {form.format(key): values for key, values in PLAIN.items()}


SHEETS = {
    "GEOquery": decorated("{}:ch1"),
    "through read.csv": decorated("{}.ch1"),
    "clean_names": decorated("{}_ch1"),
    "GEOparse": decorated("characteristics_ch1.0.{}"),
    "GEO's template": decorated("characteristics: {}"),
    "ArrayExpress": decorated("Characteristics[{}]"),
    "ArrayExpress through R": decorated("Characteristics.{}."),
    "cells": CELLS,
    "cells and columns": CELLS | {"age:ch1": PLAIN["age"], "smoker.ch1": PLAIN["smoker"]},
    "renamed columns": {key: [f"{key}: {value}" for value in values] for key, values in PLAIN.items()},
    "numbered columns": dict(zip(["V1", "V2", "V3"], CELLS.values(), strict=True))
    | {"V3": ["smoker:no", "smoker:yes", "smoker:no"]},
    "one cell": {
        "characteristics_ch1": [f"age: {a};\tsex: {b}; smoker: {c}" for a, b, c in zip(*PLAIN.values(), strict=True)]
    },
}


@pytest.fixture
def sheet_of(ingested):
    def read(columns, ids=IDS, **options):
        text = pd.DataFrame({"geo_accession": IDS, **columns}).to_csv(index=False)
        return sample_sheet(ingested(pd.DataFrame(0.5, ["cg1"], ids), text, **options))

    return read


@pytest.mark.parametrize("kind", SHEETS)
def test_keys_are_read_wherever_they_stand(kind, sheet_of):
    assert sheet_of(SHEETS[kind]).to_dict("list") == PLAIN


@pytest.mark.parametrize("kind", SHEETS)
def test_a_store_with_unread_keys_is_told_so_and_can_be_reread(kind, tmp_path):
    sheet = pd.DataFrame(SHEETS[kind], IDS)
    if "age" in sheet:  # as 0.2.0 stored an age that it could not read
        sheet = sheet.assign(age_as_given=sheet["age"], age=np.nan)
    store, beta = tmp_path / "old.zarr", np.array([[0.1, 0.5, 0.9]], np.float32)
    create_store(store, iter([beta]), annotation=pd.DataFrame(index=pd.Index(["cg1"])), sheet=sheet, name="old")
    possible = age_like(sheet)
    assert any("--age-column" in finding.remedy for finding in cts.check(store, clocks=[], quiet=True).problems)
    assert cts.update_samples(store, age_column=possible[0], quiet=True)["age"].values.tolist() == PLAIN["age"]
    assert cts.update_samples(store, quiet=True)["sex"].values.tolist() == PLAIN["sex"]


def test_a_colon_in_a_level_and_a_second_channel_stay(sheet_of):
    given = {
        "diagnosis": ["AD: early", "AD: late", "AD: late"],
        "title": [f"donor {at}, age: 4{at}" for at in "123"],
        "dye_ch1": list("aab"),
        "dye_ch2": list("bba"),
    }
    assert sheet_of(given).to_dict("list") == given


def test_a_column_that_differs_from_its_plain_namesake_is_kept(sheet_of):
    given = {"bmi": [20, 21, 22], "bmi:ch1": [30, 31, 32]}
    assert sheet_of(given).to_dict("list") == given


def test_sample_ids_can_be_a_characteristic(sheet_of):
    given = {"characteristics_ch1": ["lab id: c", "lab id: a", "lab id: b"], "age:ch1": [3, 1, 2]}
    assert sheet_of(given, list("abc"))["age"].tolist() == [1, 2, 3]


@pytest.mark.parametrize("name", ["sex, 1=m, 2=f:ch1", "sex..1.m..2.f.ch1", "sex (male=1, female=2)"])
def test_a_legend_in_a_name_survives_r(name, sheet_of):
    assert sheet_of({name: [2, 1, 2]})["sex"].tolist() == PLAIN["sex"]


def test_an_age_can_be_qualified_by_a_tissue(sheet_of):
    assert sheet_of({"age.brain": [80, 70, 60]})["age"].tolist() == [80, 70, 60]
    both = {"age.brain:ch1": [80, 70, 60], "age.blood:ch1": [75, None, 58]}
    with pytest.raises(cts.InputError, match="--age-column"):
        sheet_of(both)
    assert sheet_of(both, age_column="age.brain:ch1")["age"].tolist() == [80, 70, 60]


@pytest.mark.parametrize("units", ["age units", "Unit[time unit]"])
def test_a_column_can_give_the_unit_of_age(units, sheet_of):
    assert sheet_of({"age": [6, 18, 3], units: ["month", "month", "year"]})["age"].tolist() == [0.5, 1.5, 3]


def test_other_ages_are_not_age_like():
    decoys = "age at onset:ch1,DNAmAge,PhenoAge,AgeAccel,maternal age,stage,passage,agent,agegroup,Age.SkinBlood,age"
    real = ["age_wave2", "ageatscan", "brain_age", "Alter"]
    sheet = pd.DataFrame(dict.fromkeys([*decoys.split(","), *real], (30, 40)))
    assert age_like(sheet.assign(characteristics_ch1="age at menarche: 12")) == real
    assert "age" not in harmonise(sheet.drop(columns="age"))[0]


@pytest.mark.parametrize("chip", ["2.01869E+11", "2,01869E+11", "201869000000", 2.01869e11])
def test_rounded_chips_are_restored_or_lose_their_name(chip, sheet_of):
    given = {"Sentrix_ID": [chip, chip, "8221932014"], "reads": "2.5E+10"}
    sheet = sheet_of(given)
    assert list(sheet) == ["Sentrix_ID_rounded", "reads"]
    assert rounded_columns(sheet) == ["Sentrix_ID_rounded"]
    chips = ["201868500150", "201868590193", "8221932014"]
    assert sheet_of(given | {"Basename": [f"{each}_R01C01" for each in chips]})["Sentrix_ID"].tolist() == chips


@pytest.mark.parametrize("name", ["age", "age_days"])
def test_a_duration_is_an_age_in_years_or_a_number_of_days(name):
    spans = pd.to_timedelta([730.5, 1461], unit="D")
    sheet, _ = harmonise(pd.DataFrame({name: spans, "stored": spans}))
    np.testing.assert_allclose(sheet[["age", "stored"]], [[2, 730.5], [4, 1461]])


def test_the_lines_of_a_series_matrix_can_be_columns(ingested):
    header = "!Sample_geo_accession,!Sample_title,!Sample_characteristics_ch1,!Sample_characteristics_ch1\n"
    cohort = ingested("id,GSM1,GSM2\ncg1,0.1,0.2\n", header + "GSM1,a,age: 4,bmi: 20\nGSM2,b,age: 5,bmi: 21\n")
    assert sample_sheet(cohort).to_dict("list") == {"title": ["a", "b"], "age": [4, 5], "bmi": [20, 21]}
