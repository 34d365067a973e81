"""A Leiden-style optimiser of modularity and of the benefit F."""
