"""The command line: a module for each command, progress, and printed summaries."""
