"""Report on many batches from one table, in local processes or on a Dask cluster."""
