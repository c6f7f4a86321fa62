"""Formats that are not read: what shows that a file is one, and how to convert it."""

import re

from ctsdask.core.errors import InputError
from ctsdask.files.paths import FilePath

IDAT_ADVICE = (
    "ctsdask starts from β values, not IDAT files. Preprocess them with sesame, minfi or pylluminator, and "
    "ingest the matrix. In R: saveRDS(sesame::openSesame('idats/'), 'beta.rds'), or "
    "saveRDS(minfi::getBeta(minfi::preprocessNoob(minfi::read.metharray.exp('idats/'))), 'beta.rds'); "
    "then: ctsdask ingest beta.rds --to STORE"
)

_FROM_GEO = "Give the series matrix instead, or let ctsdask fetch it: ctsdask ingest GSE12345 --to STORE"


def _in_r(reader: str) -> str:
    return f"Convert it in R: saveRDS({reader}, 'converted.rds')"


def _in_python(reader: str) -> str:
    return f"Convert it in Python: {reader}.to_parquet('converted.parquet')"


# The start of the file, what it then is, and the advice, in which FILE stands for its path.
_FORMATS = [
    (rb"IDAT[\x01\x03]\0", "an IDAT file", IDAT_ADVICE),
    (rb".{257}ustar[\0 ]", "a tar archive", "Unpack it, and give the files."),
    (rb"(\xef\xbb\xbf)?\s*\^(DATABASE|SERIES|PLATFORM|SAMPLE|DATASET) *=", "in GEO's SOFT format", _FROM_GEO),
    (rb"<\?xml.*<MINiML", "in GEO's MINiML format", _FROM_GEO),
    (rb"MATLAB \d", "a MATLAB file", "Convert it in MATLAB: writetable(T, 'converted.csv', 'WriteRowNames', true)"),
    (
        rb"\x89HDF\r\n",
        "an HDF5 file",
        "If it is AnnData's h5ad, convert it in Python: anndata.read_h5ad(FILE).to_df().to_parquet('converted.parquet')"
        ". If it is pandas': pandas.read_hdf(FILE).to_parquet('converted.parquet'). If it is Bioconductor's, in R: "
        "x <- HDF5Array::loadHDF5SummarizedExperiment('FOLDER'); "
        "saveRDS(as.matrix(SummarizedExperiment::assay(x)), 'beta.rds')",
    ),
    (
        rb"\x80[\x02-\x05]|c(copy_?reg|pandas[\w.]+|numpy[\w.]+)\n\w+\n[pq(]",
        "a Python pickle",
        "Loading one can run any code, so ctsdask never does. If you trust it, convert it in Python: "
        "pandas.read_pickle(FILE).to_parquet('converted.parquet')",
    ),
    (
        rb"\x93NUMPY",
        "a NumPy array",
        "It has no labels. In Python: ctsdask.ingest(numpy.load(FILE), cpgs=..., sample_ids=..., to=...)",
    ),
    (rb"\x0b\x0e\x0a\x0c", "in R's qs format", _in_r("qs::qread(FILE)")),
    (rb"\x0b\x0e\x0a\xc1", "in R's qs2 format", _in_r("qs2::qs_read(FILE)")),
    (rb"\x0b\x0e\x0a\xcd", "in R's qdata format", _in_r("qs2::qd_read(FILE)")),
    (rb"COREARRAYx0A", "a GDS file", _in_r("bigmelon::betas(gdsfmt::openfn.gds(FILE))[, ]")),
    (rb"FEA1\0", "in the first version of Feather", _in_python("pandas.read_feather(FILE)")),
    (rb"\$FL[23]@\(#\)", "an SPSS file", _in_r("haven::read_sav(FILE)")),
    (rb"<stata_dta>|[\x71-\x73][\x01\x02]\x01\0", "a Stata file", _in_r("haven::read_dta(FILE)")),
    (rb"\0{12}\xc2\xea\x81\x60", "a SAS file", _in_r("haven::read_sas(FILE)")),
    (rb"HEADER RECORD\*{7}LIB", "a SAS transport file", _in_r("haven::read_xpt(FILE)")),
    (rb"SQLite format 3\0", "an SQLite database", "Export the table: sqlite3 -header -csv FILE 'SELECT * FROM name'"),
    (rb"7z\xbc\xaf\x27\x1c|Rar!\x1a\x07", "a 7-Zip or RAR archive", "Unpack it, and give the files."),
    (rb"%PDF-", "a PDF document", "Give the table as text or as a workbook."),
    (
        rb"version https://git-lfs",
        "only Git LFS's pointer to a file",
        "Fetch the file itself: git lfs pull",
    ),
]


def refuse_other_format(path: FilePath, start: bytes) -> None:
    """``start`` is the first 512 bytes, unpacked."""
    known = [(what, advice) for pattern, what, advice in _FORMATS if re.match(pattern, start, re.DOTALL)]
    if str(path).lower().endswith(".fst") and b"\0" in start:  # Its first bytes are a checksum.
        known.append(("in R's fst format", _in_r("fst::read_fst(FILE)")))
    if known:
        what, advice = known[0]
        raise InputError(f"{path} is {what}, which is not read. {advice.replace('FILE', repr(str(path)))}")
