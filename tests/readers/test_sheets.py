import io

import numpy as np
import pandas as pd
import polars as pl
import pytest

import ctsdask as cts
from ctsdask.kinds.cohort import sample_sheet
from ctsdask.readers.probes import read_probe_list
from ctsdask.readers.profiles import read_profiles
from ctsdask.readers.samples.sheets import read_sample_table

SHEET = pd.DataFrame({"sample": ["C", "A", "B"], "age": [61.5, 40.25, 7.0], "site": ["Zürich", "Köln, Süd", "Genève"]})


def _excel(table):
    pl.from_pandas(table).write_excel(content := io.BytesIO(), position="B3")
    return content.getvalue()


SAVED = {
    "commas": lambda t: t.to_csv(index=False),
    "semicolons and decimal commas": lambda t: t.to_csv(index=False, sep=";", decimal=",").encode("cp1252"),
    "Excel's Unicode text": lambda t: t.to_csv(index=False, sep="\t", lineterminator="\r\n").encode("utf-16"),
    "write.table": lambda t: t.set_index("sample").to_csv(sep=" ", index_label=False, quoting=2),
    "row numbers": lambda t: t.to_csv().encode("utf-8-sig"),
    "titles and empty rows": lambda t: "Our table\nExported by us,2024\n\n" + t.to_csv(index=False) + ",,\n\n",
    "old Mac": lambda t: t.to_csv(index=False, lineterminator="\r").encode(),
    "lower-case ids": lambda t: t.assign(sample=t["sample"].str.lower() + " ").to_csv(index=False),
    "workbook": _excel,
    "Parquet": lambda t: t.to_parquet(),
}


@pytest.fixture
def sheet_of(ingested):
    def read(sheet, ids="ABC", **options):
        return sample_sheet(ingested(pd.DataFrame(0.5, ["cg1"], list(ids)), sheet, **options))

    return read


@pytest.fixture
def column(sheet_of):
    """The sheet that comes of these columns, of three samples."""
    return lambda columns, **options: sheet_of(pd.DataFrame({"id": list("ABC"), **columns}).to_csv(), **options)


@pytest.mark.parametrize("saved", SAVED)
def test_a_sheet_reads_the_same_however_it_was_saved(saved, sheet_of):
    assert sheet_of(SAVED[saved](SHEET)).to_dict() == SHEET.set_index("sample").to_dict()


@pytest.mark.parametrize("saved", SAVED)
def test_fractions_read_the_same_however_they_were_saved(saved, tmp_path):
    table = pd.DataFrame({"sample": ["B", "A"], "CD4 T": [0.125, 0.25], "NK": [0.875, 0.75]})
    content = SAVED[saved](table)
    (tmp_path / "f").write_bytes(content if isinstance(content, bytes) else content.encode())
    assert read_sample_table(tmp_path / "f", pd.Index(["A", "B"])).to_dict() == table.set_index("sample").to_dict()


def test_a_reference_is_its_probes_and_cell_types_wherever_they_stand(matrix, tmp_path):
    table = matrix(9, 3, missing=0)
    written = pd.concat([table, table.sum().to_frame("Total").T]).assign(chr=1, gene="TP53")
    written.assign(probe=written.index).to_csv(tmp_path / "own.csv", index=False, sep=";", decimal=",")
    pd.testing.assert_frame_equal(read_profiles(tmp_path / "own.csv"), table)
    with pytest.raises(cts.InputError, match=r"'S2' of cg.* not a number"):
        read_profiles(table.assign(S2=table["S2"].astype(str) + " u"))


@pytest.mark.parametrize("name", ["Fie\u0308 Vo\u0308no\u0308", "\x1b[32mZoë", "菏将贷姐", "Биле"])
def test_utf8_is_never_taken_for_another_encoding(name, sheet_of):
    for padding in ("", "\n"):
        assert sheet_of(f"id,x\nA,{name}\n{padding}")["x"].iloc[0] == name


@pytest.mark.parametrize(
    ("name", "cells", "years"),
    [
        ("Age (yrs)", [34, -9, 999], [34, np.nan, np.nan]),
        ("Age_years", ["90+", "50 - 59", -0.3], [np.nan, np.nan, -0.3]),
        ("age at collection months", [6, 18, 240], [0.5, 1.5, 20]),
        ("AGE", ["34 y", "6 months", "unknown"], [34, 0.5, np.nan]),
    ],
)
def test_age_is_in_years_whatever_decoys_there_are(name, cells, years, column):
    decoys = dict.fromkeys(["age acceleration", "age at menarche", "DNA methylation age", "stage"], (1, 2, 3))
    np.testing.assert_allclose(column({**decoys, name: cells})["age"], years)


@pytest.mark.parametrize("sheet", ["Phenotypes\nid,age\nA,\nB,2\n", '"age"\n"A" NA\n"B" 2\n'])
def test_a_lone_word_is_a_title_or_a_short_header_by_what_follows(sheet, sheet_of):
    np.testing.assert_array_equal(sheet_of(sheet)["age"], [np.nan, 2, np.nan])


def test_two_real_ages_ask(column):
    both = {"age at baseline": [30, 40, 50], "age at blood draw": [35, 45, 55]}
    with pytest.raises(cts.InputError, match="--age-column"):
        column(both)
    assert column(both, age_column="Age at blood draw")["age"].tolist() == [35, 45, 55]


@pytest.mark.parametrize(
    ("name", "cells", "options", "sexes"),
    [
        ("Gender", ["F", "male", "Woman"], {}, ["female", "male", "female"]),
        ("Female", [1, 0, 1], {}, ["female", "male", "female"]),
        ("sex (1=male, 2=female)", [2, 1, 2], {}, ["female", "male", "female"]),
        ("sex", [2, 1, 2], {"sex_codes": "1=male,2=female"}, ["female", "male", "female"]),
        ("sex", [2, 1, 2], {}, ["2", "1", "2"]),
    ],
)
def test_sex_is_named_only_where_that_is_safe(name, cells, options, sexes, column):
    assert column({name: cells}, **options)["sex"].tolist() == sexes


def test_labels_stay_labels_and_levels_have_one_spelling(column):
    sheet = column({"chip": [201868500150] * 3, "plate": ["01", "02", "01"], "group": ["AD", "ad.", "AD"]})
    assert sheet.iloc[1].tolist() == ["201868500150", "02", "AD"]


def test_ids_that_r_changed_are_restored_only_where_that_is_unique(sheet_of):
    sheet = sheet_of("id,age\n1-a,1\nCD34+ 1,2\nCD34- 1,3\n", ["X1.a", "CD34..1"])
    assert list(sheet.index) == ["1-a", "CD34..1"]
    np.testing.assert_array_equal(sheet["age"], [1, np.nan])


def test_an_illumina_sheet_matches_by_chip_and_position(sheet_of):
    top = "[Header],,\nDate,2011,\n[Data],,\nSentrix_ID,Sentrix_Position,age\n"
    ids = ["GSM2_201868500150_R02C01", "GSM1_201868500150_R01C01"]
    assert sheet_of(top + "201868500150,R01C01,1\n201868500150,R02C01,2\n", ids)["age"].tolist() == [2, 1]
    with pytest.raises(cts.InputError, match="A spreadsheet has rounded"):
        sheet_of(top + "2.01869E+11,R01C01,1\n2.01869E+11,R02C01,2\n", ids)


def test_a_series_matrix_is_read_cell_by_cell_and_searched_for_the_ids(sheet_of):
    series = (
        '!Series_title\t"x"\n!Sample_title\t"blood [Sample 10]"\t"blood [Sample 1]"\n'
        '!Sample_geo_accession\t"GSM1"\t"GSM2"\n!Sample_characteristics_ch1\t"age: 30"\t"note: a: b"\n'
        '!Sample_characteristics_ch1\t"cell_type: T\rcell"\t"Age: 40"\n'
        '!series_matrix_table_begin\n"ID_REF"\t"GSM1"\t"GSM2"\n!series_matrix_table_end\n'
    )
    sheet = sheet_of(series, ["SAMPLE 1", "SAMPLE 10"]).fillna("")
    assert sheet[["geo_accession", "age", "note", "sample_cell_type"]].values.tolist() == [
        ["GSM2", 40, "a: b", ""],
        ["GSM1", 30, "", "T cell"],
    ]


@pytest.mark.parametrize(
    ("sheet", "message"),
    [
        ("id,age\nA,1\nA,2\nB,3\n", "more than one row has the sample id 'A'"),
        ("id,age\nA,1\nB,2,3\nC,4\n", "line 3: 3 cells"),
        ('id,note\nA,"x\nB,y\nC,z\n', "quotation mark"),
        ("A,1\nB,2\nC,3\n", "Add a header"),
        ("id,age\nA,400\nB,500\nC,600\n", "not years"),
        ("one,other\nA,B\nB,C\nC,A\n", "--id-column"),
    ],
)
def test_a_faulty_sheet_is_refused_with_the_cause(sheet, message, sheet_of):
    with pytest.raises(cts.InputError, match=message):
        sheet_of(sheet)


def test_an_exported_sheet_reads_back_the_same(ingested, sheet_of, tmp_path):
    sheet = SHEET.assign(note=["=1+1", "@x", "-a"], cell_type=["T", "B", "T"])
    cohort = ingested(pd.DataFrame(0.5, ["cg1"], list("ABC")), sheet)
    cts.export(cohort, tmp_path / "sheet.csv", samples=True)
    pd.testing.assert_frame_equal(sheet_of(tmp_path / "sheet.csv"), sample_sheet(cohort))


@pytest.mark.parametrize("text", ["cg01\nCG02_TC21\n", "cg01, cg02", "snp;probe\nrs5;cg01\nrs6;cg02\nrs7;cg02\n"])
def test_a_probe_list_gives_plain_ids(text, tmp_path):
    (tmp_path / "list").write_text(text)
    assert list(read_probe_list(tmp_path / "list")) == ["cg01", "cg02"]
