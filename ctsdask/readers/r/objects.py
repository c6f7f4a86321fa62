"""The kinds of R object that hold data, Bioconductor's among them, and advice on those that are not read."""

from dataclasses import dataclass, field, replace

import pandas as pd

from ctsdask.core.names import distinct_names
from ctsdask.readers.r.frames import frame, labels
from ctsdask.readers.r.parser import RObject, RObjectType, attributes, classes, parts
from ctsdask.readers.r.vectors import vector

_AS_MATRIX = "as.matrix({})"
_AS_MATRICES = "SummarizedExperiment::`assays<-`({0}, value = lapply(SummarizedExperiment::assays({0}), as.matrix))"
_FROM_CHANNELS = "minfi::getBeta(minfi::preprocessNoob({}))"
# By class: what an object holds, and the R that makes a matrix of β from it.
_CONVERSIONS = {
    ("DelayedMatrix", "DelayedArray", "RleMatrix"): ("is computed on demand", _AS_MATRIX),
    ("HDF5Matrix", "HDF5Array"): ("is in another file (see HDF5Array::loadHDF5SummarizedExperiment)", _AS_MATRIX),
    ("dgCMatrix", "dgTMatrix", "dgRMatrix"): ("is sparse", _AS_MATRIX),
    ("big.matrix", "ff_matrix", "FBM"): ("only points to a file", "{}[, ]"),
    ("gds.class",): ("only points to a file", "bigmelon::betas({})[, ]"),
    ("SigDF", "SigSet"): ("holds raw signals by colour", "sesame::openSesame({})"),
    ("RnBeadSet", "RnBeadRawSet"): ("is RnBeads' own", "RnBeads::meth({}, row.names = TRUE)"),
    ("BSseq",): ("holds counts of reads", "bsseq::getMeth({}, type = 'raw')"),
}


@dataclass(frozen=True)
class Unread:
    """An object that is not taken apart."""

    kind: str
    why: str = ""
    conversion: str = ""
    """R that makes a matrix of it, with ``{}`` for the object."""
    is_assay: bool = False
    """Then ``{}`` is the experiment that has it."""


@dataclass(frozen=True)
class Experiment:
    """A SummarizedExperiment or an eSet, of which minfi's, methylumi's and GEOquery's classes are kinds."""

    kind: str
    assays: dict[str, object]
    """Labelled with the probes and the samples."""
    samples: pd.DataFrame
    """A row for each column of the assays."""
    samples_name: str
    others: list[str] = field(default_factory=list)
    """The slots with further data."""


def converted(node: RObject) -> object:
    """A DataFrame, a Series if a vector has names, an array, a dict for a list, an ``Experiment`` or ``Unread``."""
    kinds, attached = classes(node), attributes(node)
    kind = kinds[0] if kinds else "object"
    for alike, (why, conversion) in _CONVERSIONS.items():
        if set(alike) & set(kinds):
            return Unread(kind, why, conversion)
    if {"assays", "colData"} <= set(attached) or {"assayData", "phenoData"} <= set(attached):
        return _experiment(kind, attached)
    if (table := frame(node)) is not None:
        if {"Probe_ID", "MG", "MR", "UG", "UR"} <= set(table.columns[:10]):  # sesame's, where its class was lost
            return Unread("SigDF", *_CONVERSIONS["SigDF", "SigSet"])
        return table
    if "dim" in attached and len(attached["dim"].value) > 2:
        return Unread("array", "has more than two dimensions", "{}[, , 1]")
    if (values := vector(node, lambda words: None)) is not None:
        names = labels(attached.get("names"))
        return pd.Series(values, names) if names is not None and len(names) == len(values) else values
    inner = attached.get("listData", node)  # Bioconductor's lists
    return by_name(parts(inner)) if inner.info.type == RObjectType.VEC else Unread(kind)


def by_name(nodes: list[tuple[str, RObject]]) -> dict[str, object]:
    nodes = [(name, node) for name, node in nodes if node.info.type != RObjectType.NILVALUE]
    return dict(zip(distinct_names(name for name, _ in nodes), (converted(node) for _, node in nodes), strict=True))


def _experiment(kind: str, slots: dict[str, RObject]) -> Experiment | Unread:
    def slot(*path: str) -> RObject | None:
        node = slots.get(path[0])
        for name in path[1:]:  # Some classes keep their fields in an environment.
            node = None if node is None else (attributes(node) | dict(parts(node))).get(name)
        return node

    def table(*path: str) -> pd.DataFrame:
        found = None if (node := slot(*path)) is None else frame(node)
        return pd.DataFrame() if found is None else found

    if "assayData" in slots:
        holder, samples, samples_name = slots["assayData"], table("phenoData", "data"), "pData"
        probes, filled = None, {"fData": slot("featureData", "data"), "protocolData": slot("protocolData", "data")}
    else:
        holder = slot("assays", "data", "listData") or slot("assays", ".xData", "data", "listData") or slots["assays"]
        samples, samples_name = table("colData"), "colData"
        probes = labels(slot("rowRanges", "ranges", "NAMES") or slot("NAMES"))
        filled = {"rowData": slot("elementMetadata", "listData"), "metadata": slot("metadata")}
    others = [name for name, node in filled.items() if node is not None and parts(node)]
    others += [name for name in ("rowRanges", "QC") if name in slots]

    assays = by_name(parts(holder))
    if {"Green", "Red"} <= set(assays):
        conversion = "ENmix::mpreprocess({})" if kind == "rgDataSet" else _FROM_CHANNELS
        return Unread(kind, "holds raw signals by colour", conversion)
    for name, assay in assays.items():
        if isinstance(assay, Unread) and assay.conversion == _AS_MATRIX:
            assays[name] = replace(assay, conversion=_AS_MATRICES, is_assay=True)
        elif isinstance(assay, pd.DataFrame):
            assay = assay if probes is None else assay.set_axis(probes)
            assays[name] = assay if isinstance(samples.index, pd.RangeIndex) else assay.set_axis(samples.index, axis=1)
    return Experiment(kind, assays, samples, samples_name, others)
