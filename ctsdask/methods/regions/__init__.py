"""Regions of neighbouring CpGs that change together."""
