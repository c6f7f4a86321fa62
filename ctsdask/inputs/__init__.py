"""What analyses are given: cohorts, choices of samples and probes, and effects."""
