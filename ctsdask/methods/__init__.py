"""The public functions, in a folder for each field."""

FIELDS = (
    "cohorts",
    "cell_types",
    "components",
    "differential",
    "training",
    "clocks",
    "pooling",
    "validation",
    "regions",
    "enrichment",
)
"""Those that declare analyses in an ``analyses.py``, in the order of a study."""
