"""What can be said of partitions: their figures, their agreement, and which community follows which."""
