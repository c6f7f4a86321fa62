"""The words that options take. Functions, commands and plans all check against these."""

SCALES = ("beta", "m", "percent")
METHODS = ("rpc", "cp", "cbs")
AGE_MODELS = ("spline", "linear", "none")
MISSING_RULES = ("fill", "fill-any", "drop")
STANDARDISATIONS = ("cohort", "training")
MEASURES = ("residual", "delta", "control", "ieaa", "eeaa")
FEATURES = ("dmct", "dmc", "all")
CLOCK_KINDS = ("semi-intrinsic", "intrinsic")
MODELS = ("reml", "dl", "fixed")
DIFFERENCES = ("phenotype", "panel", "overlap", "training")
DIRECTIONS = ("hyper", "hypo", "both")
TESTS = ("fisher", "binomial")
