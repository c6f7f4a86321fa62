"""Cell-type references: the published ones by name, and users' own."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial
from importlib.resources import as_file, files
from pathlib import Path
from typing import Any

import pandas as pd

from ctsdask.catalog.downloads import fetch
from ctsdask.core.errors import InputError
from ctsdask.core.names import find_name, suggestion
from ctsdask.core.provenance import fingerprint, table_fingerprint
from ctsdask.files.paths import is_file, local


@dataclass(frozen=True)
class Split:
    """The profiles that divide one type into ``children``; they may have other types too."""

    profiles: pd.DataFrame
    children: list[str]


@dataclass(frozen=True)
class Reference:
    profiles: pd.DataFrame
    """marker × cell type."""
    name: str = "reference"
    tissues: tuple[str, ...] = ()
    method: str = "rpc"
    splits: dict[str, Split] = field(default_factory=dict)
    merge: dict[str, list[str]] = field(default_factory=dict)
    weights: pd.Series | None = None
    """Of EpiSCORE's markers, which are genes."""

    @property
    def by_gene(self) -> bool:
        return self.weights is not None

    @property
    def tables(self) -> list[pd.DataFrame]:
        """The profiles, and then those of each split."""
        return [self.profiles, *(split.profiles for split in self.splits.values())]

    @property
    def markers(self) -> pd.Index:
        return self.profiles.index.append([table.index for table in self.tables[1:]]).unique()

    @property
    def good_fit(self) -> float:
        """The share of a sample's variance that it should explain. EpiSCORE's profiles are only imputed."""
        return 0.3 if self.by_gene else 0.6

    @property
    def fingerprint(self) -> str:
        parts = {parent: table_fingerprint(split.profiles) for parent, split in self.splits.items()}
        return fingerprint([table_fingerprint(self.profiles), parts, self.merge])


@dataclass(frozen=True)
class Published:
    tissues: tuple[str, ...]
    description: str
    citation: str
    load: Callable[[], Reference]
    bundled: bool = False


_TYPE_NAMES = {
    "Mono": "monocyte",
    "Neutro": "neutrophil",
    "Neu": "neutrophil",
    "Eosino": "eosinophil",
    "Eos": "eosinophil",
    "Baso": "basophil",
    "CD4Tnv": "cd4t_naive",
    "CD4Tmem": "cd4t_memory",
    "CD8Tnv": "cd8t_naive",
    "CD8Tmem": "cd8t_memory",
    "Bnv": "b_naive",
    "Bmem": "b_memory",
    "Epi": "epithelial",
    "Fib": "fibroblast",
    "IC": "immune",
    "Endothelial and Stromal": "endothelial_stromal",
    "Microglial": "microglia",
    "Bcell": "b",
    "Gran": "granulocyte",
    "Leukocytes": "leukocyte",
    "Epithelial cells": "epithelial",
    "Trophoblasts": "trophoblast",
}
_BLOOD9 = {kind: [f"{kind}_naive", f"{kind}_memory"] for kind in ("b", "cd4t", "cd8t")}
_BLOOD3 = {"granulocyte": ["neutrophil", "eosinophil"], "lymphocyte": ["b", "nk", "cd4t", "cd8t"]}
_HIBED_SPLITS = {
    "endothelial_stromal": ("2A", ["endothelial", "stromal"]),
    "glial": ("2B", ["astrocyte", "microglia", "oligodendrocyte"]),
    "neuronal": ("2C", ["gaba", "glu"]),
}
_EPISCORE_FILES = {
    "bladder": "BladderRef",
    "brain": "BrainRef",
    "breast": "BreastRef",
    "colon": "ColonRef",
    "heart": "HeartRef",
    "kidney": "KidneyRef",
    "liver": "LiverRef",
    "lung": "LungRef",
    "oesophagus": "EsoRef",
    "olfactory": "OEref",
    "pancreas": "PancreasRef",
    "pancreas9": "PancreasRef9ct",
    "prostate": "ProstateRef",
    "skin": "SkinRef",
}
_LEAST_GENE_WEIGHT = 0.4


def _objects(file: str) -> dict[str, Any]:
    from ctsdask.readers.r import read_r

    return read_r(fetch(file))


def _renamed(table: pd.DataFrame) -> pd.DataFrame:
    return table.rename(columns=lambda name: _TYPE_NAMES.get(name, name.lower()))


def _epidish(matrix: str, merge: dict[str, list[str]] | None = None, subtypes: bool = False) -> Reference:
    reference = Reference(_renamed(_objects(f"{matrix}.m.rda")[f"{matrix}.m"]), merge=merge or {})
    if not subtypes:
        return reference
    immune = _epidish("centBloodSub").profiles
    return replace(reference, splits={"immune": Split(immune, list(immune))})


def _hibed(subtypes: bool) -> Reference:
    libraries = _objects("HiBED_Libraries.rda")["HiBED_Libraries"]
    layers = {name.removeprefix("Library_Layer"): _renamed(*each.assays.values()) for name, each in libraries.items()}
    splits = {parent: Split(layers[layer], children) for parent, (layer, children) in _HIBED_SPLITS.items()}
    return Reference(layers["1"], method="cp", splits=splits if subtypes else {})


def _episcore(file: str) -> Reference:
    (table,) = (table for name, table in _objects(f"{file}.rda").items() if "mref" in name.lower())
    table = table.dropna().rename(columns=str.lower, index=str)
    table = table[(table["weight"] > _LEAST_GENE_WEIGHT) & ~table.index.duplicated()]
    return Reference(table.drop(columns="weight"), weights=table["weight"])


def _matrix(name: str, method: str = "rpc") -> Reference:
    return Reference(_renamed(_objects(f"{name}.rda")[name]), method=method)


def _unilife() -> Reference:
    """Its columns are seven types of cord blood, and twelve of adults, whose names start with "a"."""
    table = _objects("centUniLIFE.m.rda")["centUniLIFE.m"]
    profiles = _renamed(table.rename(columns=lambda name: name.removeprefix("a")))
    names = [own if name.startswith("a") else f"cord_{own}" for name, own in zip(table, profiles, strict=True)]
    return Reference(profiles.set_axis(names, axis=1))


def _saliva() -> Reference:
    return Reference(_renamed(pd.read_csv(fetch("saliva.txt"), sep=" ")), method="cp")


def _bundled(name: str) -> Reference:
    with as_file(files(__package__) / "data" / f"{name}.csv") as path:
        return Reference(pd.read_csv(path, index_col="cpg"))


_EPIDISH = "Teschendorff et al. 2017, doi:10.1186/s12859-017-1511-5; EpiDISH (GPL-2)"
_BLOOD12 = "Luo et al. 2023, doi:10.1186/s13073-023-01211-5; EpiDISH (GPL-2)"
_HEPIDISH = "Zheng et al. 2018, doi:10.2217/epi-2018-0037; EpiDISH (GPL-2)"
_HIBED = "Zhang et al. 2023, doi:10.3389/fnins.2023.1198243; HiBED (GPL-3)"
_EPISCORE = "Zhu et al. 2022, doi:10.1038/s41592-022-01412-7; EpiSCORE (GPL-2)"
_REINIUS = "Reinius et al. 2012, doi:10.1371/journal.pone.0041361; biolearn (BSD-3-Clause)"
_SALAS = "Salas et al. 2018, doi:10.1186/s13059-018-1448-7; biolearn (BSD-3-Clause)"
_UNILIFE = "Guo et al. 2025, doi:10.1186/s13073-025-01489-7; EpiDISH (GPL-2)"
_GERVIN = "Gervin et al. 2019, doi:10.1186/s13148-019-0717-y; FlowSorted.CordBloodCombined.450k (GPL-3)"
_MIDDLETON = "Middleton et al. 2021, doi:10.1080/15592294.2021.1890874; ewastools (public domain)"
_YUAN = "Yuan et al. 2021, doi:10.1186/s12864-020-07186-6; planet (GPL-2)"
_BLOOD, _BRAIN, _LINING = ("blood",), ("brain",), ("buccal", "saliva", "cervix", "breast")

REFERENCES: dict[str, Published] = {
    "blood7": Published(_BLOOD, "7 types", _EPIDISH, partial(_epidish, "centDHSbloodDMC")),
    "blood3": Published(_BLOOD, "blood7 merged to 3 types", _EPIDISH, partial(_epidish, "centDHSbloodDMC", _BLOOD3)),
    "blood12": Published(_BLOOD, "12 types, for EPIC", _BLOOD12, partial(_epidish, "cent12CT")),
    "blood12-450k": Published(_BLOOD, "12 types, for 450K", _BLOOD12, partial(_epidish, "cent12CT450k")),
    "blood9": Published(_BLOOD, "blood12 merged to 9 types", _BLOOD12, partial(_epidish, "cent12CT", _BLOOD9)),
    "blood9-450k": Published(
        _BLOOD, "blood12-450k merged to 9 types", _BLOOD12, partial(_epidish, "cent12CT450k", _BLOOD9)
    ),
    "blood6": Published(_BLOOD, "6 types, for EPIC", _SALAS, partial(_bundled, "blood6"), bundled=True),
    "blood6-450k": Published(_BLOOD, "6 types, for 450K", _REINIUS, partial(_bundled, "blood6-450k"), bundled=True),
    "cord-blood": Published(
        ("cord blood",),
        "7 types, with nucleated red cells",
        _GERVIN,
        partial(_matrix, "FlowSorted.CordBloodCombined.450k.compTable", "cp"),
    ),
    "blood19": Published(("blood", "cord blood"), "19 types, for any age from birth", _UNILIFE, _unilife),
    "saliva": Published(("saliva",), "leukocytes and epithelial cells", _MIDDLETON, _saliva),
    "placenta-first": Published(("placenta",), "6 types, first trimester", _YUAN, partial(_matrix, "plCellCpGsFirst")),
    "placenta-third": Published(("placenta",), "6 types, at term", _YUAN, partial(_matrix, "plCellCpGsThird")),
    "hibed3": Published(_BRAIN, "neuronal, glial, endothelial and stromal", _HIBED, partial(_hibed, False)),
    "hibed7": Published(_BRAIN, "hibed3 split into 7 types", _HIBED, partial(_hibed, True)),
    "epithelial3": Published(_LINING, "epithelial, fibroblast, immune", _HEPIDISH, partial(_epidish, "centEpiFibIC")),
    "epithelial9": Published(
        _LINING, "epithelial3 with 7 immune types", _HEPIDISH, partial(_epidish, "centEpiFibIC", subtypes=True)
    ),
    "breast4": Published(("breast",), "epithelial3 and fat", _HEPIDISH, partial(_epidish, "centEpiFibFatIC")),
    "breast10": Published(
        ("breast",), "breast4 with 7 immune types", _HEPIDISH, partial(_epidish, "centEpiFibFatIC", subtypes=True)
    ),
    **{
        f"episcore-{name}": Published((name.rstrip("9"),), "by gene promoters", _EPISCORE, partial(_episcore, file))
        for name, file in _EPISCORE_FILES.items()
    },
}


def load_reference(reference: str | os.PathLike[str] | pd.DataFrame) -> Reference:
    """A published reference by name, or the user's marker × cell type table."""
    if isinstance(reference, str) and (name := find_name(reference, REFERENCES)):
        return _published(name)
    from ctsdask.readers.profiles import read_profiles

    if isinstance(reference, pd.DataFrame):
        return Reference(read_profiles(reference), name="own")
    if not is_file(reference):
        hint = suggestion(Path(reference).name, list(REFERENCES))
        raise InputError(f"The reference {str(reference)!r} is neither a name nor a file. {hint}")
    stem = local(reference).name.partition(".")[0]
    return Reference(read_profiles(reference), name=f"own-{stem}" if find_name(stem, REFERENCES) else stem)


@cache
def _published(name: str) -> Reference:
    return replace(REFERENCES[name].load(), name=name, tissues=REFERENCES[name].tissues)
