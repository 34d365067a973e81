"""Files that hold a whole graph. The driver parses each into a `Network`."""
