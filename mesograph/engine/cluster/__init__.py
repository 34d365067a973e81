"""Rounds on a Dask cluster."""
