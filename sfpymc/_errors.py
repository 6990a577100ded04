"""The error that users can fix."""


class InputError(ValueError):
    """A table, setting or file that cannot be used. The message says why, and what to do.

    The command line prints the message alone, without a traceback.
    """
