"""A numbered graph in blocks: building it, its components and its degrees."""
