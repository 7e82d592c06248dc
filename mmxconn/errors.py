"""The error that a user can mend."""


class InputError(ValueError):
    """A file, folder or setting is wrong. The message names it and the cause."""
