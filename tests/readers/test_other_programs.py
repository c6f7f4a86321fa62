"""What other programs write: statistics beside β, other spellings of headers, GMT and BED."""

import numpy as np
import pandas as pd
import pytest

import ctsdask as cts
from ctsdask.readers.annotation import read_annotation
from ctsdask.readers.sets import read_memberships
from ctsdask.readers.variants import read_starts

BETA = pd.DataFrame({"S1": [0.125, 0.75], "S2": [0.25, 0.5]}, ["cg1", "cg2"])


@pytest.fixture
def written(tmp_path):
    def write(name, text):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    "names",
    [
        "qval,mean.diff,MinorAlleleFrequency",
        "intercept,f,pval,qval",
        "logFC,AveExpr,t,P.Value,adj.P.Val,B",
        "P.Value",
        "deltaBeta,mean_case,mean_control,SD",
        "Probe_maf,CpG_maf",
        "Avg_Beta",
        "log2FC,FDR",
    ],
)
def test_statistics_are_not_samples_and_are_named(names, ingested, same):
    table = BETA.assign(**dict.fromkeys(names.split(","), 0.3))
    for source in (table.to_csv(), table[[*names.split(","), *BETA]].to_csv(), table):
        same(cohort := ingested(source), BETA)
        readings = " ".join(cts.info(cohort.attrs["store"])["readings"])
        assert all(repr(name) in readings for name in names.split(","))


@pytest.mark.parametrize("names", ["SD01,SE02,T1", "B,T,NK", "iPSC_diff_1,iPSC_diff_2", "Meana,Coefield"])
def test_samples_whose_names_are_like_statistics_stay(names, ingested):
    assert list(ingested(pd.DataFrame(0.5, ["cg1"], names.split(","))).sample.values) == names.split(",")


def test_a_column_that_could_be_either_is_a_question(ingested, same):
    table = BETA.assign(mean_group1=0.3)
    with pytest.raises(cts.InputError, match=r"'mean_group1' could be.*--sample-columns"):
        ingested(table.to_csv())
    for patterns, expected in (("S*", BETA), ("S1,S2", BETA), ("*", table)):
        same(ingested(table.to_csv(), sample_columns=patterns), expected)


@pytest.mark.parametrize(
    "forms",
    [
        "{}_Methylated_Signal|{}_Unmethylated_Signal|{}_Detection_Pvalue",
        "{}.Signal_Methylated|{}.Signal_Unmethylated|{}.detP",
        "{} Methylated signal intensity|{} Un-methylated signal intensity|{} Detection P-value",
        "{} Signal B|{} Signal A|{} Detection p value",
        "{}.meth|{}.unmeth|{}.pval",
        "{}_noob_meth|{}_noob_unmeth|{}_poobah_pval",
        "Methylated_{}|Unmethylated_{}|DetectionPval_{}",
    ],
)
def test_other_spellings_of_signals(forms, ingested, same):
    columns = {}
    for name, beta in BETA.items():
        parts = beta * 8000, 7900 - beta * 8000, 0
        columns |= {form.format(name): part for form, part in zip(forms.split("|"), parts, strict=True)}
    table = pd.DataFrame(columns).astype(int)
    same(ingested(table.to_csv(index_label="Illumina ID")), BETA)
    same(ingested(table.assign(probe=table.index).to_csv(index=False)), BETA)


def test_a_processed_file_of_methylprep_is_one_sample(ingested, written):
    header = "IlmnID,meth,unmeth,poobah_pval,quality_mask,noob_meth,noob_unmeth,beta_value,cm_value,m_value\n"
    rows = "cg1,9,8,0.001,1,9,8,0.1,13,-3.1\ncg2,9,8,0.2,1,9,8,0.8,13,2.1\n"
    cohort = ingested(written("S1_processed.csv", header + rows))
    np.testing.assert_allclose(cohort.beta.sel(sample=["S1"]), [[0.1], [np.nan]])
    assert cohort.sizes["sample"] == 1


def test_raw_signals_of_sesame_are_refused_with_the_remedy(ingested):
    with pytest.raises(cts.InputError, match="getBetas"):
        ingested("Probe_ID,MG,MR,UG,UR,col,mask\ncg1,NA,NA,900,800,2,FALSE\n")


@pytest.mark.parametrize("names", ["SentrixBarcode_A,SentrixPosition_A", "Sentrix Barcode,Sample Section"])
def test_a_chip_and_a_position_are_known_by_their_cells(names, ingested):
    beta = BETA.set_axis(["201868500150_R01C01", "201868500150_R02C01"], axis=1)
    cohort = ingested(beta, f"{names},age\n201868500150,R02C01,2\n201868500150,R01C01,1\n")
    assert cohort["age"].values.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("sets.gmt", "smoking\tna\tcg1\tcg2\tcg3\nageing\ta list, of ours\tcg4\n"),
        ("sets.txt", "smoking\t\tcg1\tcg2\tcg3\nageing\thttp://x\tcg4\n"),
        ("sets.csv", "smoking,na,cg1,cg2,cg3\nageing,na,cg4,,\n"),
        ("columns.csv", "smoking,ageing\ncg1,cg4\ncg2,\ncg3,\n"),
    ],
)
def test_a_file_of_several_lists_is_read_as_its_sets(name, text, written):
    (sets,) = read_memberships([written(name, text)], None, None)
    found = {cpg: sets.names[at] for cpg, at in zip(sets.cpgs.to_pylist(), sets.sets, strict=True)}
    assert found == {"cg1": "smoking", "cg2": "smoking", "cg3": "smoking", "cg4": "ageing"}


def test_a_gmt_of_genes_keeps_its_symbols(written):
    (sets,) = read_memberships([written("genes.gmt", "repair\tna\tTP53\tRS1\tBRCA1\n")], None, None)
    assert (sets.names, sets.cpgs.to_pylist()) == (["repair"], ["TP53", "RS1", "BRCA1"])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("probes.txt", "track name=probes\nchr1\t9.9e+01\t101\tcg1\t0\t+\nchrX\t199\t201\tcg2\t0\t-\n"),
        ("probes.bed", "1\t99\t101\tcg1\nX\t199\t201\tcg2\n"),
        ("probes.bed", "chr\tstart\tend\tprobe\n1\t99\t101\tcg1\nX\t199\t201\tcg2\n"),
        ("probes.txt", "#chrom\tstart\tend\tname\nchr1\t99\t101\tcg1\nchrX\t199\t201\tcg2\n"),
        ("granges.csv", ",seqnames,start,end,width\ncg1,chr1,100,100,1\ncg2,chrX,200,200,1\n"),
    ],
)
def test_bed_counts_from_zero(name, text, written):
    annotation, _ = read_annotation(written(name, text))
    assert annotation.to_dict("split") == pd.DataFrame(
        {"chromosome": ["1", "X"], "position": [100, 200]}, ["cg1", "cg2"]
    ).to_dict("split")


def test_a_transcription_start_in_bed_follows_the_strand(written):
    starts, _ = read_starts(written("genes.bed", "chr1\t99\t500\t7157\t0\t+\nchr2\t99\t500\t348\t0\t-\n"))
    assert starts[["gene", "position"]].values.tolist() == [["7157", 100], ["348", 500]]
    with pytest.raises(cts.InputError, match="without a strand"):
        read_starts(written("genes.bed", "chr1\t99\t500\t7157\nchr2\t99\t500\t348\n"))
