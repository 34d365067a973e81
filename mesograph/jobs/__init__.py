"""The pipelines, the command line, job files and clusters."""
