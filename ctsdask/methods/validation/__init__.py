"""Whether what one cohort showed holds in others."""
