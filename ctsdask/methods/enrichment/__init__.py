"""What a list of CpGs has in common with catalogs, clocks, markers and GWAS hits."""
