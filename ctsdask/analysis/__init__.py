"""The public functions, one module a method."""
