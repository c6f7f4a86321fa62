"""A matrix reads back the same, however it was written."""

import bz2
import gzip
import io
import lzma
import shutil
import subprocess
import zipfile
from contextlib import suppress

import numpy as np
import pandas as pd
import polars as pl
import pytest
import rdata
import xarray as xr

import ctsdask as cts
from ctsdask.readers.matrices import columnar, delimited, spill


def _each(table, columns, sep="\t"):
    """With the columns that ``columns(sample, values)`` gives for each sample."""
    pairs = [pair for name, values in table.items() for pair in columns(name, values)]
    wide = pd.concat([pd.Series(values, table.index) for _, values in pairs], axis=1)
    return wide.to_csv(sep=sep, header=[name for name, _ in pairs], index_label="ID_REF")


def _p(values):
    return np.where(values.isna(), "0.2", "<1E-16")


def _signals(name, values, words=("Unmethylated Signal", "Methylated Signal")):
    methylated = values.fillna(0.5) * 200_100
    parts = [(f"{name} {words[0]}", 200_000 - methylated), (f"{name} {words[1]}", methylated)]
    return [*parts, (f"{name} Detection Pval", _p(values))]


def _studio(table):
    def columns(name, values):
        parts = {"AVG_Beta": values.fillna(0.3), "Signal_A": 10, "Signal_B": 20, "Detection Pval": _p(values)}
        return [(f"{name}.{word}", part) for word, part in parts.items()]

    header, *rows = _each(table, columns).replace("ID_REF", "TargetID").splitlines()
    top = "[Header]\nGSGX Version\t1.9.0\nNormalization\tnone\n[Sample Methylation Profile]\n"
    return top + f"{header}\tCHR\tMAPINFO\t\n" + "".join(f"{row}\tX\t1234\t\n" for row in rows)


def _series(table):
    ids = "\t".join(f'"{name}"' for name in table)
    body = table.to_csv(sep="\t", index_label="ID_REF", na_rep="null")
    top = f'!Series_title\t"On cg00000029,\rand more"\n\n!Sample_geo_accession\t{ids}\n'
    return f"{top}!series_matrix_table_begin\n{body}!series_matrix_table_end\n"


def _tcga(table):
    text = _each(table, lambda name, values: [("Beta_value", values), ("Gene_Symbol", "A1"), ("Chromosome", 7)])
    top = "\t".join(["Hybridization REF", *np.repeat(table.columns, 3)])
    return f"{top}\n{text.replace('ID_REF', 'Composite Element REF')}"


def _zipped(table):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("beta.csv", table.to_csv())
    return content.getvalue()


def _excel(table):
    pl.from_pandas(table.reset_index(names="probe")).write_excel(content := io.BytesIO())
    return content.getvalue()


def _rds(table):
    converted = rdata.conversion.convert_python_to_r_data(table.set_axis(pd.Index(table.index, dtype=object)))
    return gzip.compress(rdata.unparser.unparse_data(converted), mtime=0)


LAYOUTS = {
    "write.csv": lambda t: t.to_csv(quoting=2, na_rep="NA").replace('"NA"', "NA") + '"NA"' + ",NA" * t.shape[1],
    "write.csv2": lambda t: t.to_csv(sep=";", decimal=",", na_rep="NA"),
    "write.table": lambda t: t.to_csv(sep=" ", index_label=False, na_rep="NA"),
    "short header, tabs": lambda t: t.to_csv(sep="\t", index_label=False, na_rep="NA"),
    "aligned": lambda t: t.to_string() + "\n",
    "quoted decimal commas": lambda t: t.to_csv(decimal=","),
    "exponents": lambda t: t.to_csv(float_format="%.5E"),
    "row numbers": lambda t: t.reset_index(names="ID_REF").to_csv(),
    "ids last": lambda t: t.assign(probe=t.index).to_csv(index=False),
    "titles and empty rows": lambda t: "Table 1. Beta values\n\n" + t.to_csv(lineterminator="\n\n") + "End of table",
    "upper case": lambda t: t.to_csv(index_label="CpG", na_rep="nan").upper(),
    "Windows": lambda t: t.to_csv(lineterminator="\r\n").encode("utf-8-sig"),
    "old Mac": lambda t: t.to_csv(lineterminator="\r").encode(),
    "UTF-16": lambda t: t.to_csv(sep="\t", lineterminator="\r\n").encode("utf-16"),
    "Latin-1": lambda t: ("Données brutes\n" + t.to_csv()).encode("cp1252"),
    "EPIC v2": lambda t: t.add_suffix("_BC11", axis=0).to_csv(),
    "M-values": lambda t: np.log2(t / (1 - t)).to_csv(),
    "percent": lambda t: (t * 100).to_csv(),
    "percent signs": lambda t: t.map(lambda value: f"{value:.2%}", na_action="ignore").to_csv(),
    "samples in rows": lambda t: t.T.to_csv(),
    "samples in rows, short header": lambda t: t.T.to_csv(sep=" ", index_label=False, na_rep="NA"),
    "samples in rows, phenotypes": lambda t: t.T.assign(age=40, female=1).to_csv(index_label="id"),
    "processed": lambda t: _each(t, lambda name, v: [(name, v.fillna(0.5)), ("Detection Pval", _p(v))]),
    "processed, named p": lambda t: _each(t, lambda name, v: [(f"{name}.Detection.Pval", _p(v)), (name, v.fillna(1))]),
    "signals": lambda t: _each(t, _signals),
    "signals, reversed": lambda t: _each(t, lambda *given: _signals(*given)[::-1], ","),
    "signals, misspelt": lambda t: _each(t, lambda *given: _signals(*given, ("UNMETHLYATED_singal", "methlyated"))),
    "GenomeStudio": _studio,
    "series matrix": _series,
    "legacy TCGA": _tcga,
    "two-line header": lambda t: (
        "\t" + "\t\t".join(t) + "\n" + _each(t, lambda _, v: [("Beta", v), ("Detection", _p(v))])
    ),
    "gzip": lambda t: gzip.compress(t.to_csv().encode(), mtime=0),
    "bzip2": lambda t: bz2.compress(t.to_csv().encode()),
    "xz": lambda t: lzma.compress(t.to_csv().encode()),
    "zip": _zipped,
    "Parquet": lambda t: t.to_parquet(row_group_size=16),
    "Parquet, samples in rows": lambda t: t.T.to_parquet(),
    "Excel": _excel,
    "R data frame": _rds,
}
IN_MEMORY = {
    "DataFrame": lambda t: t,
    "DataFrame, samples in rows": lambda t: t.T,
    "DataFrame, column of ids": lambda t: t.reset_index(),
    "pylluminator": lambda t: t.assign(type="II", channel=np.nan).set_index(
        ["type", "channel", t.index.rename("probe_id")]
    ),
    "DataArray": lambda t: xr.DataArray(t, dims=("cpg", "sample")).T.chunk(cpg=7),
}


@pytest.fixture
def small_pieces(monkeypatch):
    """So that a small matrix crosses every boundary that a large one does."""
    for module, name in ((delimited, "SLAB_BYTES"), (spill, "RUN_BYTES"), (spill, "BLOCK_BYTES")):
        monkeypatch.setattr(module, name, 900)
    monkeypatch.setattr(spill, "PANEL_BYTES", 3000)
    monkeypatch.setattr(columnar, "_BLOCK_VALUES", 500)


@pytest.mark.parametrize("layout", LAYOUTS | IN_MEMORY)
def test_any_layout_reads_back_the_same(layout, matrix, ingested, same, small_pieces):
    for seed, shape in enumerate([(30, 1), (60, 3), (300, 12)]):
        table = matrix(*shape, seed=seed)
        same(ingested((LAYOUTS | IN_MEMORY)[layout](table)), table)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_mutated_file_gives_a_store_or_a_clear_error(layout, matrix, ingested):
    content = LAYOUTS[layout](matrix(12, 3))
    content = content.encode() if isinstance(content, str) else content
    random = np.random.default_rng(list(layout.encode()))
    pieces = [b"", b"\n", b"\r", b",", b"\t", b" ", b'"', b"\0", b"\xff", b"e", b"-", b"9" * 30, b"cg1", b"!", b"#"]
    for _ in range(6):
        start = random.integers(min(len(content), random.choice([60, 10**6])))
        stop = start + random.choice([0, 1, 1, 9, 10**6])
        with suppress(cts.InputError):
            beta = ingested(content[:start] + pieces[random.integers(len(pieces))] + content[stop:]).beta.values
            assert -0.5 <= np.nanmin(beta) <= np.nanmax(beta) <= 1.5


def test_numbers_parse_as_python_parses_them(ingested):
    random = np.random.default_rng(0)
    values = random.random(3000) ** random.integers(1, 40, 3000)
    forms = ["{!r}", "{:.3f}", "{:.18f}", "{:.25f}", "{:e}", "{:+.8g}", ' "{:.9E}" ']
    cells = [forms[at % len(forms)].format(value) for at, value in enumerate(values.tolist())]
    cohort = ingested("id,A\n" + "".join(f"cg{at:08d},{cell}\n" for at, cell in enumerate(cells)))
    np.testing.assert_array_equal(cohort.beta[:, 0], np.float32([float(cell.strip(' "')) for cell in cells]))


def test_files_join_on_the_union_of_their_cpgs(matrix, ingested, same, tmp_path, small_pieces):
    table = matrix(200, 24)
    parts = [table.iloc[:150, :10], table.iloc[40:, 10:12], table.iloc[::-2, 12:]]
    for number, (part, layout) in enumerate(zip(parts, ("write.csv2", "EPIC v2", "samples in rows"), strict=True)):
        (tmp_path / f"batch{number}.csv").write_text(LAYOUTS[layout](part))
    cohort = ingested(sorted(tmp_path.glob("batch*")))
    same(cohort, pd.concat(parts, axis=1))
    assert list(cohort.source_file.values[[0, 10, 12]]) == ["batch0.csv", "batch1.csv", "batch2.csv"]


def test_a_gdc_download_is_a_sample_a_file_and_matches_its_sheet(matrix, ingested, same, tmp_path):
    table = matrix(50, 3).add_suffix(".level3betas")
    for name, column in table.items():
        (folder := tmp_path / "gdc" / name[:2]).mkdir(parents=True)
        column.to_csv(folder / f"{name}.txt", sep="\t", header=False, na_rep="NA")
    (tmp_path / "gdc" / "MANIFEST.txt").write_text("id\tfilename\n")
    sheet = pd.DataFrame({"File Name": table.columns[::-1] + ".txt", "Case ID": ["c", "b", "a"]})
    cohort = ingested(tmp_path / "gdc", sheet)
    same(cohort, table)
    assert list(cohort["Case ID"].values) == ["a", "b", "c"]


@pytest.mark.parametrize("layout", ["write.csv", "samples in rows", "Parquet", "DataArray"])
@pytest.mark.parametrize("samples", [2, 12])
def test_replicate_probes_are_averaged_and_controls_are_not(layout, samples, matrix, ingested, same, small_pieces):
    table = matrix(300, samples, missing=0.3)
    plain = [*np.random.default_rng(0).choice(table.index[:150], 298), "ctl_10714330_NORM_T", "ctl_10714331_NORM_T"]
    ids = [name if name.startswith("ctl") else f"{name}_TC1{at}" for at, name in enumerate(plain)]
    same(ingested((LAYOUTS | IN_MEMORY)[layout](table.set_axis(ids))), table.groupby(np.array(plain)).mean())


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R")
def test_a_workspace_of_r_gives_its_matrix_and_sheet(ingested, tmp_path):
    script = (
        "m <- matrix(c(.1, NA, .3, .4), 2, dimnames = list(c('cg1', 'cg2'), c('A', 'B'))); f <- function(x) x;"
        "sheet <- data.frame(id = c('B', 'A'), sex = factor(c('F', 'M')), drawn = as.Date('2020-01-05'));"
        "save.image('all.RData')"
    )
    subprocess.run(["Rscript", "-e", script], cwd=tmp_path, check=True)
    cohort = ingested(tmp_path / "all.RData")
    np.testing.assert_allclose(cohort.beta, [[0.1, 0.3], [np.nan, 0.4]])
    assert (list(cohort.sex.values), cohort.drawn.values[0]) == (["male", "female"], np.datetime64("2020-01-05"))


def test_the_detection_limit_is_an_option(ingested):
    text = "ID_REF\tA\tDetection Pval\ncg1\t0.5\t0.01\ncg2\t0.6\t0.03\n"
    np.testing.assert_allclose(ingested(text).beta[:, 0], [0.5, np.nan])
    np.testing.assert_allclose(ingested(text, detection_p=0.05).beta[:, 0], [0.5, 0.6])


def test_a_column_that_starts_with_a_thousand_blanks_is_a_sample(matrix, ingested, same):
    table = matrix(1500, 3)
    table.iloc[:1200, 1] = np.nan
    same(ingested(table.to_csv()), table)


def test_rows_of_phenotypes_go_to_the_sheet(ingested):
    cohort = ingested("id,A,B\nAge,40,50\ncg1,0.1,0.2\nsex,F,M\ncg2,0.3,0.4\n")
    assert (list(cohort.age.values), list(cohort.sex.values)) == ([40, 50], ["female", "male"])
    np.testing.assert_allclose(cohort.beta, [[0.1, 0.2], [0.3, 0.4]])


@pytest.mark.parametrize("names", [["pos", "neg"], ["fully methylated", "a", "b"], ["1", "2"], ["=A", "-B", "Zoë"]])
def test_odd_sample_ids_survive_ingest_and_export(names, matrix, ingested, same, tmp_path):
    table = matrix(9, len(names)).set_axis(names, axis=1)
    cts.export(ingested(table.to_csv()), tmp_path / "beta.csv")
    same(ingested(tmp_path / "beta.csv"), table)


def test_an_accent_far_into_a_file_is_read(matrix, ingested, same):
    table = matrix(3000, 5).rename(columns={"S5": "Zoë"})
    same(ingested(table.T.to_csv().encode("cp1252")), table)


def test_normalised_beta_outside_the_unit_interval_is_kept(ingested):
    np.testing.assert_allclose(ingested("id,A\ncg1,-0.04\ncg2,1.07\n").beta[:, 0], [-0.04, 1.07])


def test_a_conversion_is_recorded_and_doubt_asks_for_the_scale(matrix, ingested):
    assert "M-values" in " ".join(cts.info(ingested(LAYOUTS["M-values"](matrix())).attrs["store"])["readings"])
    scores = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 4)), matrix(200).index).add_prefix("S")
    with pytest.raises(cts.InputError, match="--values"):
        ingested(scores.to_csv())
    np.testing.assert_allclose(ingested(scores.to_csv(), values="m").beta, 1 / (1 + 2 ** -scores.sort_index()), 1e-5)


@pytest.mark.parametrize("layout", ["write.csv", "samples in rows"])
def test_beta_is_never_converted_again(layout, matrix, ingested, small_pieces):
    table = matrix(300, 12)
    for given, options in ((table, {"values": "percent"}), (table * ([100] * 11 + [1]), {})):
        with pytest.raises(cts.InputError, match="so it is β"):
            ingested(LAYOUTS[layout](given), **options)


def test_an_array_takes_its_labels_and_an_annotation(matrix, ingested, same):
    table = matrix(3, 2)
    manifest = pd.DataFrame({"IlmnID": table.index + "_BC11", "CHR": ["chrX", "1", "0"], "MAPINFO": [5, 6, 0]})
    cohort = ingested(table.to_numpy(), cpgs=table.index, sample_ids=table.columns, annotation=manifest)
    same(cohort, table)
    assert list(cohort.chromosome.sel(cpg=table.index[:2].tolist()).values) == ["X", "1"]


def test_a_sorted_cohort_streams_through_without_scratch_space(truth, ingested, tmp_path):
    cohort = ingested(truth.chunk(cpg=100), scratch=tmp_path / "absent")
    np.testing.assert_array_equal(cohort.beta, truth.beta)
    np.testing.assert_array_equal(cohort.age, truth.age)
