"""Map-reduce over sharded data, on local threads or on a Dask cluster."""
