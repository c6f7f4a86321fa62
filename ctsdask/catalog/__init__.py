"""Published clocks, references, annotation and example cohorts."""
