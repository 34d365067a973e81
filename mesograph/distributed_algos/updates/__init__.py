"""Carrying a partition over to a graph that has changed, moving few nodes."""
