"""Applying clocks: ages, acceleration, tests and diagnostics."""
