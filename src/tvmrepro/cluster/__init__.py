"""Work on other machines, through Dask, which is imported only when a cluster is connected to."""
