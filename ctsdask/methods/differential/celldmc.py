from ctsdask.methods.differential.analyses import celldmc  # noqa: F401
