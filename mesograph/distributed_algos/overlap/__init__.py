"""Overlapping communities: links are clustered on the line graph, and nodes follow their links."""
