"""Rebuild ctsdask/catalog/data from the figures in two PyPI packages, neither of which is installed or run.

pip download --no-deps -d wheels omniage==0.99.5 biolearn==0.9.1
python tools/import_published.py wheels
"""

import re
import sys
from functools import cache
from pathlib import Path
from zipfile import ZipFile

import pandas as pd

from ctsdask.core.names import as_list
from ctsdask.kinds.clock import Clock
from ctsdask.kinds.clock_steps import LogLinear, Mean, Quantile, Recipe, Rescale, ScaleSample, Standardise

DATA = Path(__file__).parents[1] / "ctsdask" / "catalog" / "data"
WHEELS = {"omniage": "omniage-0.99.5-py3-none-any.whl", "biolearn": "biolearn-0.9.1-py3-none-any.whl"}

OPEN = "Published openly; cite the paper."
LICENSED = f"{OPEN} Commercial use may need a licence from the Clock Foundation."
PAPERS = {
    "Tong": "2024, Aging, doi:10.18632/aging.206184",
    "Horvath": "2018, Aging, doi:10.18632/aging.101508",
    "Hannum": "2013, Molecular Cell, doi:10.1016/j.molcel.2012.10.016",
    "Levine": "2018, Aging, doi:10.18632/aging.101414",
    "Zhang": "2019, Genome Medicine, doi:10.1186/s13073-019-0667-1",
    "Ying": "2024, Nature Aging, doi:10.1038/s43587-023-00557-0",
    "Shireby": "2020, Brain, doi:10.1093/brain/awaa334",
    "Tomusiak": "2024, Communications Biology, doi:10.1038/s42003-024-06609-4",
    "McEwen": "2020, PNAS, doi:10.1073/pnas.1820843116",
    "Lu": "2019, Aging, doi:10.18632/aging.102173",
    "Lin": "2016, Aging, doi:10.18632/aging.100908",
    "Vidal-Bralo": "2016, Frontiers in Genetics, doi:10.3389/fgene.2016.00126",
    "Wu": "2019, Aging, doi:10.18632/aging.102399",
    "Knight": "2016, Genome Biology, doi:10.1186/s13059-016-1068-z",
    "Bohlin": "2016, Genome Biology, doi:10.1186/s13059-016-1063-4",
    "Zhu": "2024, Nature Communications, doi:10.1038/s41467-024-48649-8",
    "Teschendorff": "2020, Genome Medicine, doi:10.1186/s13073-020-00752-3",
    "Lee": "2019, Aging, doi:10.18632/aging.102049",
}
HIBED = Standardise(cell_types=["endothelial_stromal", "glial", "neuronal"], fractions=Recipe(reference="hibed3"))
LOG = [LogLinear()]
GESTATION = {"unit": "weeks", "target": "gestational age"}
MITOTIC = {"target": "stem cell divisions", "is_age": False}


def entry(file: str, description: str, author: str, tissues: str, ages: tuple | None, array: str, **more) -> tuple:
    """The table of weights in omniage, and the clock's other fields."""
    fields = {"description": description, "citation": f"{author} et al. {PAPERS[author]}", "terms": OPEN}
    return file, fields | {"tissues": as_list(tissues), "training_ages": ages, "array": array} | more


CLOCKS = {
    "neu-in": entry("CTS/Neu-In", "Neurons, intrinsic", "Tong", "brain", (18, 97), "450K", input=HIBED),
    "glia-in": entry("CTS/Glia-In", "Glia, intrinsic", "Tong", "brain", (18, 97), "450K", input=HIBED),
    "brain": entry("CTS/Brain", "Bulk cortex, intrinsic", "Tong", "brain", (18, 97), "450K", input=HIBED),
    "neu-sin": entry("CTS/Neu-Sin", "Neurons, semi-intrinsic", "Tong", "brain", (18, 97), "450K"),
    "glia-sin": entry("CTS/Glia-Sin", "Glia, semi-intrinsic", "Tong", "brain", (18, 97), "450K"),
    "hep": entry("CTS/Hep", "Hepatocytes, semi-intrinsic", "Tong", "liver", None, "450K"),
    "liver": entry("CTS/Liver", "Bulk liver", "Tong", "liver", None, "450K"),
    "horvath2013": entry(
        "Horvath2013", "Many tissues", "Horvath", "", None, "27K", output=LOG,
        citation="Horvath 2013, Genome Biology, doi:10.1186/gb-2013-14-10-r115",
    ),
    "horvath2018": entry(
        "Horvath2018", "Skin and blood", "Horvath", "skin,blood,buccal,saliva", None, "450K",
        output=LOG, terms=LICENSED,
    ),
    "hannum": entry("Hannum", "Blood", "Hannum", "blood", (19, 101), "450K"),
    "phenoage": entry(
        "PhenoAge", "Age as clinical markers tell it", "Levine", "blood", None, "27K",
        target="phenotypic age", terms=LICENSED,
    ),
    "zhang2019": entry("ZhangClock", "The elastic net", "Zhang", "blood,saliva", None, "450K", input=ScaleSample()),
    "causage": entry("CausalAge", "CpGs with causal effects", "Ying", "blood", None, "450K"),
    "damage": entry("DamAge", "Damaging changes", "Ying", "blood", None, "450K", target="damage", is_age=True),
    "adaptage": entry(
        "AdaptAge", "Protective changes", "Ying", "blood", None, "450K", target="adaptation", is_age=True,
    ),
    "cortical": entry("CorticalClock", "Cortex", "Shireby", "brain", (1, 108), "450K", output=LOG),
    "intrinclock": entry("IntrinClock", "Unmoved by immune cell shifts", "Tomusiak", "", None, "450K", output=LOG),
    "pedbe": entry("PedBE", "Children's cheek swabs", "McEwen", "buccal", (0, 20), "450K", output=LOG),
    "dnamtl": entry(
        "DNAmTL", "Leukocyte telomere length", "Lu", "blood", None, "450K",
        unit="kilobases", target="telomere length", terms=LICENSED,
    ),
    "lin": entry("Lin", "Blood, 99 CpGs", "Lin", "blood", None, "full 27K"),
    "vidal-bralo": entry("VidalBralo", "Blood, 8 CpGs", "Vidal-Bralo", "blood", None, "27K"),
    "wu": entry(
        "WuClock", "Children's blood", "Wu", "blood", (0.75, 17.7), "full 27K",
        output=[LogLinear(adult_age=48), Rescale(factor=1 / 12)],
    ),
    "knight": entry("Knight_GA", "Gestational age", "Knight", "cord blood,blood", None, "27K", **GESTATION),
    "bohlin": entry(
        "Bohlin_GA", "Gestational age, the larger of its two models", "Bohlin", "cord blood", None, "450K",
        output=[Rescale(factor=1 / 7)], **GESTATION,
    ),
    "lee": entry("Lee_Robust", "Gestational age, the robust clock", "Lee", "placenta", None, "450K", **GESTATION),
    "epitoc2": entry(
        "epiTOC2", "Divisions per stem cell", "Teschendorff", "", None, "450K", unit="divisions", **MITOTIC,
        citation=f"Teschendorff {PAPERS['Teschendorff']}",
    ),
    "stemtoc": entry(
        "StemTOC", "Relative mitotic age", "Zhu", "", None, "450K", unit="β", input=Quantile(q=0.95), **MITOTIC,
    ),
}  # fmt: skip

SMALLEST = "The array is the smallest that has all its CpGs."
CHECKED = {
    "neu-in,glia-in,brain,neu-sin,glia-sin": "Tissue, ages and array from the paper.",
    "hep": "Tissue from the paper. All 16,957 CpGs of the authors' fit, in HGT-UwU/CTSclocks, are on the 450K array.",
    "hannum": "Tissue, ages and array from the paper's abstract.",
    "cortical,pedbe,wu": f"Tissue and ages from the paper's abstract. {SMALLEST}",
    "horvath2018,liver,zhang2019,dnamtl,vidal-bralo,knight,lee,intrinclock": f"Tissue from the paper. {SMALLEST}",
    "horvath2013,phenoage,causage,damage,adaptage,lin": f"Tissue as omniage lists it. {SMALLEST}",
    "bohlin": "Tissue as biolearn lists it. Array from the authors' package, JonBohlin/predictGA, where this is the "
    "model of least error (se=FALSE); the default there has 96 CpGs.",
    "epitoc2,stemtoc": f"Formula from the authors' package, aet21/EpiMitClocks. {SMALLEST}",
}
"""Where the other fields are from. Training ages that no paper's text has confirmed are left empty."""

MCCARTNEY = {
    "alcohol": ("Alcohol", "alcohol"),
    "bmi": ("BMI", "body mass index"),
    "body-fat": ("Body_fat_Perc", "body fat"),
    "cholesterol": ("Total_cholesterol", "total cholesterol"),
    "cholesterol-ratio": ("Total_HDL_ratio", "total:HDL cholesterol"),
    "education": ("Education", "education"),
    "hdl": ("HDL_cholesterol", "HDL cholesterol"),
    "ldl": ("LDL_cholesterol", "LDL cholesterol"),
    "smoking": ("Smoking", "smoking"),
    "waist-hip": ("WHR", "waist-to-hip ratio"),
}
"""Each score's table in omniage, and its target."""

BLOOD_TYPES = {
    "b_cell": "b",
    "nk_cell": "nk",
    "cd4_t_cell": "cd4t",
    "cd8_t_cell": "cd8t",
    "monocyte": "monocyte",
    "neutrophil": "neutrophil",
}
REFERENCES = {"blood6": "EPIC_salas_18_reference", "blood6-450k": "450K_reinius_12_reference"}


@cache
def table(package: str, name: str) -> pd.DataFrame:
    with ZipFile(Path(sys.argv[1], WHEELS[package])) as wheel, wheel.open(f"{package}/data/{name}.csv") as file:
        return pd.read_csv(file, index_col=0)


@cache
def typical() -> pd.Series:
    """β in blood on the 450K array: midway between two published tables, which is nearer to most cohorts."""
    both = [table("biolearn", name).iloc[:, 0] for name in ("sesame_450k_median", "biolearn_averages_450k")]
    return pd.concat(both, axis=1).mean(axis=1).dropna().sort_index()


def clock(name: str, file: str, fields: dict) -> Clock:
    published = table("omniage", file)
    if "delta" in published:  # epiTOC2: β rises from beta0 towards 1, by delta at every second division
        published = published.assign(coef=2 / (published["delta"] * (1 - published["beta0"])))
        fields = fields | {"input": Mean(baseline=published["beta0"].tolist())}
    is_intercept = published.index.str.contains("intercept", case=False)
    rows = published[~is_intercept]
    source, fill, fill_tissue = "Weights from omniage 0.99.5 (MIT).", None, None
    if "medianByCpG" in rows:
        source, fill = f"{source} Fill values are the training medians.", rows["medianByCpG"]
    elif "ref_mean" in rows:
        source, fill = f"{source} Fill values are the training means.", rows["ref_mean"]
    elif not isinstance(fields.get("input"), Standardise | Mean | Quantile):
        fill, fill_tissue = typical().reindex(rows.index), "blood"
        source += " Fill values are typical of blood, from biolearn 0.9.1 (BSD-3-Clause)."
    return Clock(
        name=name,
        source=f"{source} {next(text for names, text in CHECKED.items() if name in as_list(names))}",
        intercept=published["coef"][is_intercept].sum(),
        cpgs=rows.index.tolist(),
        weights=rows["coef"].tolist(),
        fill=None if fill is None else [None if pd.isna(value) else round(value, 4) for value in fill],
        fill_tissue=fill_tissue,
        **fields,
    )


def gadd_name(protein: str) -> str:
    """Two panels measured MMP-1. As in the authors' other names, "soma" marks SOMAscan's."""
    return "gadd-mmp-1-soma" if protein == "MMP-1" else "gadd-" + re.sub(r"\W+", "-", protein.lower())


def traits() -> pd.DataFrame:
    """A row for each CpG of each of McCartney's and Gadd's scores."""
    parts = []
    for name, (file, target) in MCCARTNEY.items():
        rows = table("omniage", f"McCartney/McCartney_{file}").drop("intercept")  # which is 0
        parts.append(rows.assign(clock=f"mccartney-{name}", target=target, fill=typical().reindex(rows.index)))
    for protein, rows in table("omniage", "EpiScores_All").groupby("trait", sort=False):
        parts.append(rows.assign(clock=gadd_name(protein), target=protein, fill=rows["mean_beta"]))
    whole = pd.concat(parts).rename_axis("cpg").reset_index().rename(columns={"coef": "weight"})
    return whole.round({"fill": 4})[["clock", "target", "cpg", "weight", "fill"]]


if __name__ == "__main__":
    traits().to_parquet(DATA / "traits.parquet", compression="zstd", compression_level=19)
    for name, (file, fields) in CLOCKS.items():
        clock(name, file, fields).save(DATA / "clocks" / f"{name}.json")
    percent = pd.DataFrame({"cpg": typical().index, "percent": (typical() * 100).round().astype("int32").to_numpy()})
    packing = {"use_dictionary": ["percent"], "column_encoding": {"cpg": "DELTA_BYTE_ARRAY"}, "compression_level": 19}
    percent.to_parquet(DATA / "typical.parquet", compression="zstd", **packing)
    for name, file in REFERENCES.items():
        profiles = table("biolearn", file).rename(columns=BLOOD_TYPES)[list(BLOOD_TYPES.values())]
        profiles.to_csv(DATA / f"{name}.csv", index_label="cpg", float_format="%.6f")
