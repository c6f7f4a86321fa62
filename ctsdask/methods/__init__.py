"""The public functions, in a folder for each field."""

FIELDS = (
    "cohorts",
    "cell_types",
    "components",
    "differential",
    "training",
    "clocks",
    "pooling",
    "pinpointing",
    "validation",
    "regions",
    "enrichment",
)
"""Those that declare analyses in an ``analyses.py``, in the order of a study."""
