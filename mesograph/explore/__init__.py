"""`mesograph explore`: pages about a result, served to a browser on this machine."""
