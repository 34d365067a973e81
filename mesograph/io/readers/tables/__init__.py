"""Tables whose columns have types."""
