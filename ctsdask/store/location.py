"""Moved to ``files.location``."""

from ctsdask.files.location import Location, StorePath

__all__ = ["Location", "StorePath"]
