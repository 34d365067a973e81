"""Edges in; result tables, checkpoints and the report out."""
