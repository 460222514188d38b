"""What gateways and the console tell each other about connected devices.

The bus may lose any of these. A gateway therefore repeats a `Presence` for all of its connections every
`PRESENCE_INTERVAL_S`, and the console answers every entry that is new, behind or no longer allowed.
"""

from otofleet.messages.device import CloseCode, Desired, DeviceId, Message, Reported, Sha256
from otofleet.values import Value

PRESENCE_INTERVAL_S = 10.0


class Session(Value):
    """One connection. `id` is random and never reused. Until `admitted`, nothing in it may be trusted."""

    id: int
    device_id: DeviceId
    token_hash: Sha256
    admitted: bool
    connected: bool = True
    reported: Reported


class Presence(Message):
    sessions: tuple[Session, ...]


class Direction(Value):
    """`desired` admits the session and goes to its device. `close` ends the session instead."""

    session_id: int
    desired: Desired | None = None
    close: CloseCode | None = None
    reason: str = ""


class Directions(Message):
    directions: tuple[Direction, ...]
