"""Simulated cohorts with their truth, and the experiment of Tong et al. on them."""
