"""The exceptions that callers are meant to handle."""


class OtofleetError(Exception):
    """A failure whose message is one line that a user can act on."""


class InputError(OtofleetError, ValueError):
    """A file, message or value is not acceptable. The message names it and the cause."""
