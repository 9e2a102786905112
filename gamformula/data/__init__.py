"""A model's rows, in memory or on Dask, behind one interface."""
