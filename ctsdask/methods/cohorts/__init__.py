"""Making, correcting, joining and checking cohorts."""
