"""The four pipelines, and how a run of one goes."""
