"""The tools besides the jobs."""
