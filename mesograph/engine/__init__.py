"""Rounds on threads and on Dask, checkpoints, and finding or starting a cluster."""
