"""Which cell types change at each CpG, learned from all the CpGs."""
