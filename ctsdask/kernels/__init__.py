"""Arrays in, arrays out: no Dask, xarray or I/O."""
