import gzip
import hashlib

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import ctsdask as cts
from ctsdask.catalog import arrays, downloads, genes
from ctsdask.catalog.annotation import hg19_positions
from ctsdask.inputs import annotation
from ctsdask.inputs.probes import probe_ids
from ctsdask.readers.r import read_r

COLUMNS = ["chromosome", "position", "gene", "tss_distance", "island", "state", "masked"]


@pytest.fixture(scope="module")
def probes(data):
    return arrays.array_probes(arrays.ARRAYS["450k"])


@pytest.fixture
def cohort(truth, probes):
    return truth.assign_coords(cpg=probes.index[::800][:600])


def test_two_famous_cpgs_are_where_they_are_known_to_be(data):
    table = cts.annotate(["cg16867657_BC11", "cg05575921", "cg16867657"])
    assert (
        table.iloc[0].tolist() == table.iloc[2].tolist() == ["6", 11044644, "ELOVL2", -339, "island", "TssBiv", False]
    )
    assert table.iloc[1, :3].tolist() == ["5", 373263, "AHRR"]
    assert table.attrs == {"build": "hg38", "arrays": ["450K"], "missing": ""}


def test_msa_is_recognised_and_agrees_with_the_450k_on_the_probes_of_both(probes):
    table = cts.annotate(probe_ids("msa", "MSA"))
    both = table.index.intersection(probes.index)
    assert (table.attrs["arrays"], len(both) > 100_000) == (["MSA"], True)
    for name in COLUMNS:
        assert (
            table.loc[both, name].dropna() == probes[name].reindex(table.loc[both, name].dropna().index)
        ).mean() > 0.99


def test_genes_and_islands_agree_with_illuminas_on_chromosome_7(probes, mirrored):
    (theirs,) = read_r(mirrored("annotation_data.rda")).values()
    theirs = theirs.set_index(theirs["IlmnID"].astype(str)).join(probes, how="inner")
    named = theirs["UCSC_RefGene_Name"].astype(str).str.split(";").explode().loc[lambda name: name != ""]
    same = genes.find_genes(pd.Index(named)) == genes.find_genes(pd.Index(theirs["gene"].fillna("?")[named.index]))
    assert pd.Series(same & theirs["gene"].notna()[named.index]).groupby(level=0).any().mean() > 0.9
    assert ((theirs["Relation_to_UCSC_CpG_Island"] == "Island") == (theirs["island"] == "island")).mean() > 0.98


def test_a_gene_holds_its_promoter_and_distances_follow_its_strand():
    # ELOVL2 runs from 11,044,305 down to 10,980,760, and AHRR up from 321,714.
    at = pd.DataFrame({"chromosome": ["6", "6", "5", "Y", None], "position": [11044305, 11044000, 321704, 4e7, None]})
    found = genes.nearest_genes(at)[["gene", "tss_distance"]]
    assert found.dropna().to_numpy().tolist() == [["ELOVL2", 0], ["ELOVL2", 305], ["AHRR", -10]]
    edge = pd.DataFrame({"chromosome": "6", "position": [11045805, 11045806, 10980760, 10980759]})
    pairs = genes.genes_over(edge)
    assert sorted(pairs["row"][pairs["gene"] == genes.find_genes(pd.Index(["elovl2"]))[0]]) == [0, 2]


def test_replicates_of_epic_v2_become_one_cpg_that_is_masked_if_any_is(tmp_path, monkeypatch):
    def bits(*records):
        packed = (np.packbits(flags, bitorder="little").tobytes() for flags in records)
        return gzip.compress(b"".join(b"signatur0" + (3).to_bytes(8, "little") + each for each in packed))

    files = {
        "v2.ordering.tsv.gz": gzip.compress(b"Probe_ID\ncg07_BC11\ncg07_TC21\ncg08_TC21\n"),
        "v2.coord.tsv.gz": gzip.compress(b"CpG_chrm\tCpG_beg\tmapQ\nchr2\t5\t3\nchrX\t99\t60\nNA\tNA\tNA\n"),
        "v2.mask.cm": bits([0, 0, 1], [1, 0, 0]),
        "v2.mask.cm.idx": b"M_other\t0\nM_general\t9\n",
        "CGI.cm": bits([0, 0, 0], [0, 0, 0], [0, 0, 0], [1, 1, 0]),
        "CGI.cm.idx": b"Island\t0\nOpenSea\t1\nShelf\t2\nShore\t3\n",
        "ChromHMM.cm": gzip.compress(b"signatur2" + bytes(8) + b"NA\0Tx\0\0\1" + b"\1\2\0" + b"\0\1\0"),
    }
    (tmp_path / "v2").mkdir()
    for name, content in files.items():
        (tmp_path / "v2" / name).write_bytes(content)
    listed = {f"v2/{name}": hashlib.sha256(content).hexdigest() for name, content in files.items()}
    monkeypatch.setenv("CTSDASK_MIRROR", str(tmp_path))
    monkeypatch.setattr(arrays, "array_files", lambda array: listed)
    table = arrays.array_probes(arrays.Array("EPIC v2", "v2", 3)).drop(columns=["gene", "tss_distance", "genes"])
    assert table.loc["cg07"].tolist() == ["X", 100, "shore", "Tx", True]
    assert table.loc["cg08"].dropna().to_dict() == {"masked": False}


def test_the_checksums_are_the_published_ones(data):
    for path, digest in downloads.checksums("arrays.txt").items():
        file = data / "mirror" / path
        assert f"{digest}  {file.name}\n" in file.with_name("SHA256SUMS").read_text()


def test_masked_probes_can_be_excluded_and_details_are_annotated(cohort, probes, truth):
    effects = cts.ewas(cohort, phenotype="age", exclude="masked")
    known = probes.loc[cohort.indexes["cpg"]]
    assert effects.indexes["cpg"].tolist() == known.index[~known["masked"]].tolist() != known.index.tolist()
    table = cts.to_table(cts.celldmc(cohort, phenotype="age", fractions=cohort), details=True)
    expected = known.loc[table["cpg"]]
    for name in COLUMNS:
        assert table[name].dropna().tolist() == expected[name].dropna().tolist()
    with pytest.raises(cts.InputError, match="600 of 600 probes are masked is not known"):
        cts.ewas(truth, phenotype="age", exclude="masked")


def test_a_manifest_given_later_reaches_old_results_and_builds_are_never_mixed(cohort, tmp_path, command):
    store = tmp_path / "a.zarr"
    cts.save(cts.ewas(cts.ingest(cohort, to=store), phenotype="age"), store)
    hg19 = hg19_positions().loc[cohort.indexes["cpg"][:500]]
    hg19.to_csv(tmp_path / "manifest.csv")

    def details(*more):
        command("export", store, "ewas-age", "--details", "--out", tmp_path / "out.csv", *more)
        return pd.read_csv(tmp_path / "out.csv", dtype={"chromosome": str})

    before, given = details(), details("--annotation", tmp_path / "manifest.csv")
    command("annotation", store, tmp_path / "manifest.csv")
    command("verify", store)
    pd.testing.assert_frame_equal(details(), given)
    assert given["position"].dropna().tolist() == hg19["position"].tolist()
    assert given["gene"].equals(before["gene"])
    assert cts.annotate(cts.open_cohort(store)).attrs["build"] == "hg19"
    assert cts.annotate(cohort, annotation=before[["cpg", "chromosome", "position"]]).attrs["build"] == "hg38"


def test_without_a_network_it_is_tried_once_and_what_is_missing_is_said(monkeypatch, tmp_path, caplog):
    monkeypatch.setenv("CTSDASK_MIRROR", "")
    monkeypatch.setenv("CTSDASK_CACHE", str(tmp_path))
    monkeypatch.setattr(downloads, "_unreachable", {})
    monkeypatch.setattr(annotation, "array_probes", arrays.array_probes.__wrapped__)
    effects = xr.Dataset({"estimate": ("cpg", [1.0, 2.0])}, {"cpg": ["cg16867657", "cg05575921"]})
    assert cts.to_table(effects, details=True)[COLUMNS].isna().all(axis=None)
    assert caplog.text.count("Downloading") == 1
    assert "2 of 2 CpGs have no published annotation. That of 450K, EPIC, EPIC v2 and MSA is not" in caplog.text


def test_simulated_ids_are_on_no_array_and_cause_no_download(truth, monkeypatch):
    monkeypatch.setattr(annotation, "array_probes", None)
    assert cts.annotate(truth).isna().all(axis=None)
