"""Jobs described in a file, and the batch systems that run them."""
