"""The choices that code below the declarations needs too. Any other option lists its own."""

SCALES = ("beta", "m", "percent")
VALUES = ("beta", "m")
AGE_MODELS = ("spline", "linear", "none")
MISSING_RULES = ("fill", "fill-any", "drop")
CLOCK_KINDS = ("semi-intrinsic", "intrinsic")
MODELS = ("reml", "dl", "fixed")
DIFFERENCES = ("phenotype", "panel", "overlap", "training")
DIRECTIONS = ("hyper", "hypo", "both")
