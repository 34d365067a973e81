"""Graphs with planted communities. `models` says who belongs where, and `wiring` draws the edges."""
