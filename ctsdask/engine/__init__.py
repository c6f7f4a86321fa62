"""Maps kernels over blocks of CpGs. The only Dask wiring."""
