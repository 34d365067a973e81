"""Runners for a whole job."""
