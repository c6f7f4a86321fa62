from ctsdask.methods.differential.analyses import ewas  # noqa: F401
