"""The four kinds of thing: Cohort, Scores, Effects and Clock."""
