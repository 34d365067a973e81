"""The tables that the jobs return."""
