"""Other machines, through Dask. Only `pool` imports it at once, and only `connect` imports that."""
