"""Which partitions matter: candidates, their evidence, and the choice among them."""
