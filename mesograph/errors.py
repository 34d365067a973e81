"""The errors that users are meant to see. Each message names the cause and the remedy."""


class MesographError(Exception):
    """An expected failure, which the command line prints without a traceback."""

    exit_status = 1


class InputError(MesographError, ValueError):
    """The input or the options are wrong."""

    exit_status = 2


class EmptyGraphError(InputError):
    """The rows make no edge."""


class RunError(MesographError, RuntimeError):
    """The input was fine, and the run failed."""
