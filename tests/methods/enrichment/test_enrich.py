import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import ctsdask as cts
from ctsdask.catalog.annotation import hg19_positions
from ctsdask.catalog.arrays import ARRAYS
from ctsdask.catalog.references import Reference
from ctsdask.inputs import annotation as annotations
from ctsdask.inputs.hits import Hits
from ctsdask.kernels.overlaps import fisher_p
from ctsdask.methods.enrichment import genome, sets

IDS = pd.Index([f"cg{number * 7:08d}" for number in range(1990)] + [f"ch.1.{number}F" for number in range(10)])


def fisher(hits, members, background):
    hits, members = set(hits) & background, set(members) & background
    both = len(hits & members)
    table = [[both, len(hits) - both], [len(members) - both, len(background) - len(hits | members)]]
    return both, *stats.fisher_exact(table, alternative="greater")


@pytest.fixture(scope="module")
def effects():
    """The first 100 CpGs are hits of type a, half of them hyper; the last 500 were not tested in it."""
    fdr, estimate = np.full((2000, 2), 0.5), np.ones((2000, 2))
    fdr[:100, 0], fdr[50:200, 1], fdr[1500:, 0], estimate[50:100, 0] = 0.01, 0.01, np.nan, -1
    arrays = {"estimate": estimate, "se": np.ones((2000, 2)), "fdr": fdr}
    variables = {name: (("cpg", "cell_type"), array) for name, array in arrays.items()}
    return xr.Dataset(variables, {"cpg": IDS, "cell_type": ["a", "b"]}, {"outcome": "beta", "name": "planted"})


def test_fishers_tail_is_scipys_at_any_size():
    random = np.random.default_rng(0)
    total = random.choice([12, 300, 850_000], 600)
    hits, size = random.integers(0, total + 1), random.integers(0, np.minimum(total, 3000) + 1)
    overlap = random.hypergeometric(size, total - size, hits) + random.integers(0, 30, 600) * (np.arange(600) % 2)
    overlap = np.minimum(overlap, np.minimum(hits, size))
    np.testing.assert_allclose(
        fisher_p(overlap, hits, size, total), stats.hypergeom.sf(overlap - 1, total, size, hits), rtol=1e-7
    )


def test_each_cell_type_and_direction_is_held_against_what_it_tested(effects, monkeypatch, store):
    monkeypatch.setattr(sets, "_BLOCK_ROWS", 130)
    lists = {"near": [*IDS[30:160], *IDS[30:40], "cg99999999"], "far": [*IDS[90:100], *IDS[1400:]], "none": ["cg1"]}
    result = cts.enrich(effects.isel(cpg=slice(None, None, -1)), sets=lists, direction="both,hypo", classic=True)
    assert list(result.indexes["set"]) == ["near", "far"]
    for kind, direction, hits, tested in (
        ("a", "both", IDS[:100], 1500),
        ("a", "hypo", IDS[50:100], 1500),
        ("b", "both", IDS[50:200], 2000),
    ):
        one = result.sel(cell_type=kind, direction=direction)
        expected = [fisher(hits, lists[name], set(IDS[:tested])) for name in ("near", "far")]
        np.testing.assert_allclose(np.transpose([one["overlap"], one["odds_ratio"], one["p"]]), expected, rtol=1e-8)
        np.testing.assert_allclose(one["fdr"], stats.false_discovery_control(one["p"]))
    json.dumps(result.attrs, allow_nan=False)
    pd.testing.assert_frame_equal(cts.to_table(cts.open_result(store, cts.save(result, store))), cts.to_table(result))


def test_the_real_catalogs_match_scipy(data):
    folder, background = data / "catalogs", set(hg19_positions().index.tolist())
    files = [
        folder / name
        for name in (
            "EWAS_Catalog_20-02-2018.txt.gz",
            "godmc_cis_mqtl_subset.txt",
            "48639-non-specific-probes-Illumina450k.csv",
        )
    ]
    table = cts.to_table(cts.enrich("hannum", sets=[*files, "horvath2013", "hannum"], classic=True)).set_index("set")
    hits = cts.load_clock("hannum").cpgs
    catalog = pd.read_csv(files[0], sep="\t", encoding="latin-1", usecols=["Trait", "CpG"])
    traits = {
        name: set(ids) & background for name, ids in catalog.groupby(catalog["Trait"].str.strip().str.lower())["CpG"]
    }
    ours = table[table["source"] == "EWAS_Catalog_20-02-2018"]
    assert sorted(ours["size"]) == sorted(len(ids) for ids in traits.values() if ids)
    for name, row in ours[ours.index.map(str.isascii)].iterrows():
        expected = (
            fisher(hits, traits[name.lower()], background)
            if row["overlap"]
            else (len(traits[name.lower()] & set(hits)), 0, 1)
        )
        assert list(row[["overlap", "odds_ratio", "p"]]) == pytest.approx(expected, rel=1e-7, abs=0)
    assert ours["p"].min() < 1e-10
    for name, members in (
        ("godmc_cis_mqtl_subset", pd.read_csv(files[1], sep="\t")["cpg"]),
        ("horvath2013", cts.load_clock("horvath2013").cpgs),
    ):
        members = set(members) & background
        expected = stats.binomtest(len(members & set(hits)), len(hits), len(members) / len(background), "greater")
        assert (table.loc[name, "size"], table.loc[name, "p"]) == pytest.approx(
            (len(members), expected.pvalue), rel=1e-7, abs=0
        )
    assert table.loc["48639-non-specific-probes-Illumina450k", "size"] == 29_233
    assert "hannum" not in table.index


@pytest.fixture(scope="module")
def manifest():
    """A CpG every 400 bp, at the same places on two chromosomes."""
    return pd.DataFrame(
        {"IlmnID": IDS, "CHR": np.repeat(["1", "2"], 1000), "MAPINFO": np.tile(np.arange(1, 1001) * 400, 2)}
    )


def reference(markers):
    return pd.DataFrame({"x": 0.1, "y": 0.9}, index=pd.Index(markers, name="cpg"))


@pytest.mark.parametrize("test", ["fisher", "binomial", "permutation"])
def test_no_test_exceeds_its_level_under_the_null(test, manifest):
    random = np.random.default_rng(1)
    queries = 1000 if test == "permutation" else 40
    fdr = np.where(random.random((2000, queries)) < 0.1, 0.01, 0.5)
    null = xr.Dataset(
        dict.fromkeys(("estimate", "se", "fdr"), (("cpg", "cell_type"), fdr)),
        {"cpg": IDS, "cell_type": range(queries)},
    )
    if test == "permutation":
        p = cts.enrich(null, near=reference(IDS[::20]), annotation=manifest, classic=True)["p"]
    else:
        lists = {number: random.choice(IDS, random.integers(5, 600), replace=False) for number in range(300)}
        p = cts.enrich(null, sets=lists, test=test, classic=True)["p"]
    assert 0.015 < (p <= 0.05).mean() <= 0.05


def test_hits_near_markers_are_counted_on_their_own_chromosome(manifest):
    options = {"near": reference(IDS[[10, 50, 90]]), "annotation": manifest, "background": IDS, "classic": True}
    result = cts.enrich(IDS[[8, 9, 12, 13, 51, 1010, 1050]], **options)
    assert (result["overlap"].item(), result["size"].item(), result["p"].item()) == (4, 15, 1 / 1001)
    chance = [cts.enrich(IDS[5::45], **options, seed=seed, permutations=20_000)["p"].item() for seed in (0, 0, 1)]
    assert chance[0] == chance[1] != chance[2]
    assert chance[0] == pytest.approx(stats.hypergeom.sf(0, 2000, 15, 45), abs=0.015)


def test_marker_genes_are_placed_by_their_starts_in_one_build(manifest, monkeypatch):
    positions = pd.DataFrame({"chromosome": manifest["CHR"], "position": manifest["MAPINFO"]}).set_axis(IDS)
    promoters = pd.DataFrame({"gene": ["7", "7", "8"], "region": [2, 4, 4]}, index=IDS[[100, 300, 700]])
    hg38 = positions.assign(position=positions["position"] + 7000)
    monkeypatch.setattr(annotations, "_likely_arrays", lambda ids: [ARRAYS["450k"]])
    monkeypatch.setattr(annotations, "array_probes", lambda array: hg38)
    for module in (annotations, genome):
        monkeypatch.setattr(module, "hg19_positions", lambda: positions)
    monkeypatch.setattr(genome, "promoter_probes", lambda: promoters)
    genes = Reference(reference(["7", "8"]), weights=pd.Series([1.0, 1.0]))
    hits = Hits(IDS, np.ones((len(IDS), 1), np.int8), {})
    starts = pd.DataFrame({"entrez": [7, 9], "chr": "chr2", "tss": [400, 4000]})

    def near(annotation=None, tss=None, build=None):
        return genome.near_markers(hits, genes, 100, annotation, tss, build)[1].cpgs.to_pylist()

    assert near() == [IDS[100], IDS[700]]
    assert near(tss=starts, build="hg19") == near(manifest, starts.assign(build="GRCh37")) == [IDS[1000]]
    assert near(tss=starts.assign(tss=[7400, 11000]), build="hg38") == [IDS[1000]]
    with pytest.raises(cts.InputError, match="not known"):
        near(tss=starts)
    with pytest.raises(cts.InputError, match="cannot be compared"):
        near(manifest.assign(MAPINFO=manifest["MAPINFO"] + 7000), starts, "hg19")


def test_the_catalogs_pair_and_the_atlas_give_the_same_sets(tmp_path):
    files = {
        "results.txt": f"CpG\tP\tStudyID\n{IDS[0]}\t1e-9\ts1\n{IDS[1]}\t1e-5\ts2\n{IDS[500]}\t1e-9\ts3\n",
        "studies.txt": "Author\tTrait\tStudyID\nA\tSmoking\ts1\nB\tsmoking \ts2\nC\tAge\ts3\n",
        "atlas.tsv": "Association_ID\tprobe_ID\ttrait\tp_value\tstudy_ID\n"
        f"E1\t{IDS[0]}\tSmoking\t1e-9\ts1\n"
        f"E2\t{IDS[1]}\tSmoking\t1e-5\ts2\n"
        f"E3\t{IDS[500]}\tAge\t1e-9\ts3\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    for names in (["studies.txt", "results.txt"], ["atlas.tsv"]):
        for max_p, overlap in ((None, 2), (1e-7, 1)):
            result = cts.enrich(IDS[:9], background=IDS, sets=[tmp_path / name for name in names], max_p=max_p)
            assert result["overlap"].to_series().to_dict() == {"Smoking": overlap, "Age": 0}
    with pytest.raises(cts.InputError, match="file of studies"):
        cts.enrich(IDS[:9], background=IDS, sets=tmp_path / "results.txt")


def test_the_background_is_never_assumed(store):
    of_epic = cts.Clock(name="mine", cpgs=["cg00000001"], weights=[1], array="EPIC")
    for query, message in ((IDS[:9], "A list does not say"), (of_epic, "EPIC array")):
        with pytest.raises(cts.InputError, match=message):
            cts.enrich(query, sets={"a": IDS[:5]})
    assert cts.enrich(IDS[:9], sets={"a": IDS[:5]}, background=store)["background"] == 600


def test_gwas_hits_join_by_rs_id_or_by_position_within_one_build(effects, manifest, store):
    gwas = pd.DataFrame(
        {"DISEASE/TRAIT": ["height", "height", "gout"], "CHR_ID": ["2", "2", "3"], "CHR_POS": [100, 100, 7]}
    )
    gwas = gwas.assign(SNPS=["rs1", "rs1", "rs2; rs3"], **{"P-VALUE": [1e-8, 1e-9, 1e-7]})
    options = {"gwas": gwas, "annotation": manifest.assign(gene="G1"), "cell_type": "a"}

    def links(snps, **more):
        return cts.enrich(
            effects, mqtl=pd.DataFrame({"snp": snps, "cpg": IDS[[0, 1, 900]], "pval": 1e-20}), **options, **more
        )

    result = links(["rs1", "rs3", "rs2"])
    table = cts.to_table(cts.open_result(store, cts.save(result, store)))
    assert table[["cpg", "snp", "trait", "gwas_p", "gene"]].to_numpy().tolist() == [
        [IDS[0], "rs1", "height", 1e-9, "G1"],
        [IDS[1], "rs3", "gout", 1e-7, "G1"],
    ]
    assert list(links(["chr2_100_A_G_b38", "chr9_1_A_G_b38", "chr3_7_A_G_b38"])["snp"]) == ["rs1"]
    assert cts.to_table(links(["rs7", "rs8", "rs9"])).empty
    for build, message in ((None, "not known"), ("hg19", "cannot be compared")):
        with pytest.raises(cts.InputError, match=message):
            links(["chr2:100:SNP"] * 3, build=build)
