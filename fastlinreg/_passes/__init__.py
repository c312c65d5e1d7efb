"""Running a pass on a source of rows: in one thread, on the pool, from a tally, or on Dask."""
