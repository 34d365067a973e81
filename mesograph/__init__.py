"""Communities in big graphs, at every scale, on Dask."""
