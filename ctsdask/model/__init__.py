"""Cohorts, scores, effects and clocks, with their provenance and errors."""
