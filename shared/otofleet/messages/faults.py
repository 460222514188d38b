"""What is kept of a record that a service could not handle."""

from otofleet.messages.device import Message


class DeadLetter(Message):
    """Where the record is and why it failed. Its content is never copied: it may be audio or health data."""

    service: str
    topic: str
    partition: int
    offset: int
    reason: str
