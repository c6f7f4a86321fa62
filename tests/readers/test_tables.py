"""Separators, headers, sections and worksheets, which all readers of text and workbooks find in one way."""

import gzip
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import xlsxwriter

import ctsdask as cts
from ctsdask.readers import text_tables
from ctsdask.readers.probes import read_probe_list
from ctsdask.readers.samples.phenotypes import harmonise
from ctsdask.readers.samples.sheets import read_sample_table
from ctsdask.readers.tables import read_cells


@pytest.fixture
def cells(tmp_path):
    def read(text):
        (tmp_path / "table").write_text(text, newline="")
        return read_cells(tmp_path / "table").to_dict("list")

    return read


@pytest.fixture
def workbook(tmp_path):
    def write(**sheets):
        with xlsxwriter.Workbook(path := tmp_path / "book.xlsx") as book:
            for name, rows in sheets.items():
                sheet = book.add_worksheet(name)
                for at, row in rows.items() if isinstance(rows, dict) else enumerate(rows):
                    sheet.write(at, row) if isinstance(at, str) else sheet.write_row(at, 0, row)
        return path

    return write


@pytest.mark.parametrize("rows", [3, 3000])
@pytest.mark.parametrize("separator", "\t;,|")
@pytest.mark.parametrize("inside", ["a|b", "a;b;c;d;e", "a,b", "a b c", "a; b"])
def test_a_character_inside_cells_is_never_the_separator(inside, separator, rows, cells):
    table = pd.DataFrame({"id": [f"S{at}" for at in range(rows)], "kits": inside, "protocol": "usual steps " * 9 + "x"})
    table["age"] = ["", "50", "60"] * (rows // 3)
    whole = table.to_csv(index=False, sep=separator)
    for text in (whole, whole.replace(separator + "\n", "\n"), "Our samples\n" + whole):
        assert cells(text) == table.to_dict("list")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("name, first;kg, net\nDoe, J;1,5\n", {"name, first": ["Doe, J"], "kg, net": ["1,5"]}),
        ("id,drugs (a;b),age\nA,x;y,40\n", {"id": ["A"], "drugs (a;b)": ["x;y"], "age": ["40"]}),
        ('"a" "b"\n"A" 1,5 2,5\n', {"row": ["A"], "a": ["1,5"], "b": ["2,5"]}),
        ("id a b\nA  2\nB 3 4\n", {"id": ["A", "B"], "a": ["", "3"], "b": ["2", "4"]}),
        ('id\tnote\nA\t"so\nB\tx\nC\t"y"\n', {"id": ["A", "B", "C"], "note": ["so", "x", "y"]}),
        ('id, note\nA, "x, y"\n', {"id": ["A"], "note": ["x, y"]}),
        ("sep=;\nid;a,b\nA;x,y\n", {"id": ["A"], "a,b": ["x,y"]}),
        ("[Heading]\nx,y\n[Assay],\nid,a\nA,1\n[Controls],\n1,2,3\n", {"id": ["A"], "a": ["1"]}),
    ],
)
def test_a_table_is_split_as_its_header_is(text, expected, cells):
    assert cells(text) == expected


def test_slabs_change_nothing(cells, monkeypatch):
    table = pd.DataFrame({"id": map(str, range(60)), "note": ["two\nlines", "é", 'a "b"', "", "x", "y"] * 10})
    for size in (1, 70, 2**22):
        monkeypatch.setattr(text_tables, "SLAB_BYTES", size)
        assert cells(table.to_csv(index=False)) == table.to_dict("list")
        with pytest.raises(cts.InputError, match="line 72: 3 cells"):
            cells(table.to_csv(index=False) + "1,2,3\n")


def test_lines_that_are_left_out_are_named(cells, ingested, caplog):
    text = "Our table\nid,A,B\ncg1,0.1,0.2\nid,A,B\ncg2,0.3,0.4\nMeasured in May\n"
    assert cells(text)["id"] == ["cg1", "cg2"]
    for said in (caplog.text, " ".join(cts.info(ingested(text).attrs["store"])["readings"])):
        assert "'Our table'" in said
        assert "'Measured in May'" in said


@pytest.mark.parametrize("before", ["", "[Group Methylation Profile]\nTargetID\tG.AVG_Beta\ncg1\t0.5\n"])
def test_of_a_report_the_section_of_samples_is_read(before, ingested):
    samples = "[Sample Methylation Profile]\nTargetID\tA.AVG_Beta\tB.AVG_Beta\ncg1\t0.1\t0.2\ncg2\t0.3\t0.4\n"
    after = "[Control Probe Profile]\nTargetID\tProbeID\tA.Signal_Grn\tB.Signal_Grn\n" + "NEGATIVE\t1\t2\t3\n" * 2000
    cohort = ingested(f"[Header]\nGSGX Version\t1.9.0\n{before}{samples}{after}")
    np.testing.assert_allclose(cohort.beta, [[0.1, 0.2], [0.3, 0.4]])
    assert "[Control Probe Profile]" in " ".join(cts.info(cohort.attrs["store"])["readings"])


def test_a_header_of_millions_of_commas_is_refused_unsplit(cells, ingested):
    for read in (cells, ingested):
        with pytest.raises(cts.InputError, match=r"a line of over [\d,]+ cells"):
            read("," * 30_000_000 + "\ncg1,0.5\n")


def test_several_worksheets_with_tables_are_a_question_that_the_path_answers(workbook):
    path = workbook(Old=[["id", "age"], ["A", 1], ["B", 2]], New=[["id", "age"], ["A", 3]])
    with pytest.raises(cts.InputError, match=r"'Old' and 'New'.*book.xlsx#Old"):
        read_cells(path)
    assert read_cells(f"{path}#new")["age"].tolist() == read_cells(f"{path}#2")["age"].tolist() == ["3"]
    with pytest.raises(cts.InputError, match="Choose from 'Old' and 'New'"):
        read_cells(f"{path}#3")


def test_worksheets_that_cannot_be_meant_are_named_and_left(workbook, caplog):
    notes = [["These are our samples."], ["Ages are in years."], ["Ask us for more."]]
    assert read_cells(workbook(Notes=notes, Empty=[], Data=[["id"], ["A"]]))["id"].tolist() == ["A"]
    assert "not 'Notes'" in caplog.text
    assert list(read_probe_list(workbook(Legend=[["a", "b"], ["c", "d"]], List=[["cg1"], ["cg2"]]))) == ["cg1", "cg2"]


def test_a_stray_cell_in_the_far_corner_is_an_error(workbook):
    with pytest.raises(cts.InputError, match="XFD1048576"):
        read_cells(workbook(Data={"A1": "id", "A2": "A", "XFD1048576": "x"}))


def test_files_are_read_where_there_is_no_isal(tmp_path):
    content = gzip.compress(b"id,age\n" + b"A,1\n" * 99)
    (tmp_path / "good").write_bytes(content)
    (tmp_path / "bad").write_bytes(content[:12] + bytes(9 * [255]) + content[21:])
    script = (
        "import sys; sys.modules['isal'] = None; from ctsdask.readers.tables import read_cells\n"
        "print(len(read_cells('good'))); read_cells('bad')"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "99\n"
    assert "InputError: bad is truncated or corrupt" in done.stderr


def test_fractions_can_have_their_types_in_rows(tmp_path):
    table = pd.DataFrame({"Gran": [0.75, 0.5], "NK": [0.25, 0.5]}, ["B", "A"])
    table.T.to_csv(tmp_path / "meffil.csv")
    for source in (tmp_path / "meffil.csv", table.T, table.T.assign(type=table.columns).reset_index(drop=True)):
        assert read_sample_table(source, pd.Index(["A", "B"])).to_dict() == table.to_dict()


def test_categories_stay_labels_but_an_age_is_a_number():
    sheet, _ = harmonise(pd.DataFrame({"plate": [1, 2], "age": [40, 50]}, dtype="category"))
    assert sheet[["plate", "age"]].values.tolist() == [["1", 40], ["2", 50]]


def test_numbers_of_other_keyboards_and_ids_that_became_floats():
    sheet, _ = harmonise(pd.DataFrame({"bmi": ["\uff12\uff10\uff0e\uff15", "21"], "chip": "201868500150.0"}))
    assert sheet.iloc[0].tolist() == [20.5, "201868500150"]


def test_a_list_with_cpgs_in_several_columns_loses_none(tmp_path):
    def listed(text):
        (tmp_path / "list").write_text(text)
        return list(read_probe_list(tmp_path / "list"))

    assert listed("cg1,cg2\ncg3,cg4\ncg5\n") == ["cg1", "cg2", "cg3", "cg4", "cg5"]
    assert listed("nearest,cpg\ncg1,cg2\ncg3,cg4\n") == ["cg2", "cg4"]
    with pytest.raises(cts.InputError, match="several columns"):
        listed("one,other\ncg1,cg2\ncg3,cg4\n")


def test_most_columns_say_what_the_decimal_mark_is():
    sheet, _ = harmonise(pd.DataFrame({"a": ["0,5"], "b": ["0,25"], "c": ["0.5"], "n": ["1.250"]}))
    assert sheet.iloc[0].tolist() == [0.5, 0.25, 0.5, 1250]


@pytest.mark.parametrize("separator", "\t, ")
@pytest.mark.parametrize("corner", [["locus"], []])
@pytest.mark.parametrize(
    "top", ["Study:|Ours\nDate:|2020\n\n", "# ID_REF = id\n# VALUE = beta\n", "Made by us in 2024\n"]
)
def test_a_title_as_wide_as_the_table_is_not_its_header(top, corner, separator, cells, ingested):
    text = (top + "|".join([*corner, "A", "B"]) + "\ncg1|0.1|0.2\ncg2|0.3|0.4\n").replace("|", separator)
    assert list(cells(text))[1:] == list(ingested(text).sample.values) == ["A", "B"]
