from ctsdask.methods.validation.analyses import validate  # noqa: F401
