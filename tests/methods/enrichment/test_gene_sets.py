import numpy as np
import pandas as pd
import pytest
from scipy import stats

import ctsdask as cts
from benchmarks.calibration.genome import SCENARIOS
from ctsdask.catalog.genes import find_genes, genes
from ctsdask.kernels.gene_sets import biased_p, hit_chances
from ctsdask.methods.enrichment.gene_sets import gene_ontology

GENES = genes().query("coding").head(400)
SYMBOLS = GENES["symbol"].to_numpy(object)
GENE = np.repeat(np.arange(400), [40] * 100 + [2] * 300)
IDS = pd.Index([f"cg{number:08d}" for number in range(len(GENE))])
MANIFEST = pd.DataFrame({"cpg": IDS, "chr": "1", "pos": np.arange(1, len(IDS) + 1) * 5000, "gene": SYMBOLS[GENE]})


def enrich(query, sets, **options):
    result = cts.enrich(query, sets=sets, **{"background": IDS, "annotation": MANIFEST} | options)
    return cts.to_table(result).set_index("set")


def test_p_is_that_of_scipys_noncentral_hypergeometric():
    size, overlap, odds = np.array([1, 30, 400, 3000]), np.array([1, 9, 20, 640]), np.array([3, 0.5, 1, 2.5])
    law = stats.nchypergeom_fisher(20_000, size, 2000, odds)
    np.testing.assert_allclose(biased_p(overlap * 1.0, law.mean(), size, 2000, 20_000), law.sf(overlap - 1), rtol=0.05)


def test_the_fitted_chances_are_the_true_ones():
    random = np.random.default_rng(0)
    probes = np.ceil(random.lognormal(2.5, 1, 20_000))
    clusters = np.ceil(probes * random.uniform(0.1, 1, 20_000))
    for chance in (1 - 0.99**probes, 1 - 0.97**clusters):
        fitted = hit_chances((random.random(20_000) < chance) * 1.0, probes, clusters)
        assert np.abs(fitted - chance).mean() < 0.01


def test_genes_with_many_probes_are_not_enriched_for_that_alone():
    random = np.random.default_rng(1)
    planted = IDS[np.searchsorted(GENE, np.arange(100, 112))]
    sets = {"long": SYMBOLS[:100], "planted": SYMBOLS[100:130]}
    query = planted.union(random.choice(IDS, 80))
    ours, classic = (enrich(query, sets, classic=each) for each in (False, True))
    assert ours.loc["planted", "p"] < 1e-3 < 0.05 < ours.loc["long", "p"]
    assert set(SYMBOLS[100:112]) <= set(ours.loc["planted", "genes"].split(";"))
    found = set(GENE[IDS.isin(query)])
    assert classic.loc["long", "p"] == pytest.approx(
        stats.hypergeom.sf(len(found & {*range(100)}) - 1, 400, 100, len(found))
    )
    assert classic.loc["long", "p"] < 1e-6


def test_one_run_of_hits_in_a_family_of_genes_counts_once():
    family = GENE < 10
    manifest = MANIFEST.assign(gene=MANIFEST["gene"].mask(family, ";".join(SYMBOLS[:10])))
    manifest.loc[family, "pos"] = np.arange(1, 401)
    row = enrich(IDS[:30].union(IDS[500::200]), {"family": SYMBOLS[:10]}, annotation=manifest).iloc[0]
    assert (row["overlap"], row["weighted_overlap"], row["p"] > 0.05) == pytest.approx((10, 1, True))


def test_a_gmt_file_may_have_symbols_in_any_case_or_entrez_ids(tmp_path, caplog):
    spellings = {
        "upper": SYMBOLS,
        "lower": [each.lower() for each in SYMBOLS],
        "entrez": GENES["entrez"].astype(str).tolist(),
    }
    tables = []
    for name, members in spellings.items():
        lines = [["one", "na", *members[:60], members[0], "NO-SUCH"], ["two", "", *members[150:]]]
        (tmp_path / f"{name}.gmt").write_text("".join("\t".join(line) + "\n" for line in lines))
        tables.append(enrich(IDS[::37], tmp_path / f"{name}.gmt").drop(columns="source"))
    assert tables[0]["size"].tolist() == [60, 250]
    assert tables[0].equals(tables[1])
    assert tables[0].equals(tables[2])
    assert "left out 1 of 311 names" in caplog.text
    assert find_genes(pd.Index(["C7orf20"])) == find_genes(pd.Index(["GET4"])) >= 0
    (tmp_path / "other.gmt").write_text("one\tna\tENSG00000141510\tENSG00000012048\n")
    with pytest.raises(cts.InputError, match="not CpG ids, symbols of human genes or Entrez ids"):
        enrich(IDS[::37], tmp_path / "other.gmt")
    with pytest.raises(cts.InputError, match="need to know the CpGs' genes"):
        enrich(IDS[::37], "go", annotation=None)


def test_a_go_term_has_the_genes_of_its_descendants():
    ontology = gene_ontology()
    parent, child = (
        set(ontology.members[[ontology.names.str.contains(each).argmax()]].indices)
        for each in ("GO:0006915", "GO:0097193")
    )
    assert find_genes(pd.Index(["TP53"]))[0] in child < parent


def test_sets_of_genes_and_of_cpgs_share_one_result_and_one_fdr(data, store, command, tmp_path):
    hallmark = data / "catalogs" / "h.all.v7.0.symbols.gmt"
    command(
        "enrich",
        "phenoage",
        "--sets",
        f"{hallmark},islands",
        "--to",
        store,
        "--name",
        "e",
        "--plot",
        tmp_path / "e.svg",
    )
    table = cts.to_table(cts.open_result(store, "e")).set_index("set")
    assert table["test"].value_counts().to_dict() == {"genes": 50, "fisher": 4}
    np.testing.assert_allclose(table["fdr"], stats.false_discovery_control(table["p"]))
    counts = cts.annotate(cts.load_clock("phenoage").cpgs)["island"].value_counts()
    assert table["overlap"][counts.index].tolist() == counts.tolist()


def test_random_regions_of_the_real_array_enrich_no_go_term_where_the_hypergeometric_finds_many(data):
    ours, classic = next(each for each in SCENARIOS if each.key == "GS2").tallies(runs=2)
    assert ours.false_hits == 0 < 20 < classic.false_hits
