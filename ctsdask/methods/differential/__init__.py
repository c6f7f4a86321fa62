"""Differential methylation: a test for each CpG."""
