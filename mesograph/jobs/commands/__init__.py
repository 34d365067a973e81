"""The commands besides the four jobs. Each module has a `command`, and imports little until it is called."""
