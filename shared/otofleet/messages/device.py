"""The JSON messages between a device and the gateway. `docs/device-protocol.md` describes the exchange."""

import hashlib
from enum import IntEnum
from typing import Annotated, Literal, TypeAlias

from pydantic import Field

from otofleet.audiology.fitting import Fitting, ProgramName
from otofleet.dsp.scene import Scene
from otofleet.values import Value

DEVICE_PATH = "/v1/device"
MAX_DEVICE_MESSAGE_BYTES = 8192
MAX_MODEL_BYTES = 32_000_000

DeviceId: TypeAlias = Annotated[int, Field(ge=1, lt=2**53)]
Sha256: TypeAlias = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
ShortText: TypeAlias = Annotated[str, Field(max_length=64)]
Count: TypeAlias = Annotated[int, Field(ge=0, lt=2**53)]
VolumeDb: TypeAlias = Annotated[float, Field(ge=-30, le=6)]


class Message(Value):
    v: Literal[1] = 1


class Consent(IntEnum):
    """What may leave the device. Each level includes those below it."""

    NOTHING = 0
    STATISTICS = 1
    CLIPS = 2
    STREAMING = 3
    TRAINING = 4


class CloseCode(IntEnum):
    """Why the gateway ended a connection. The close frame's text gives the detail."""

    BAD_MESSAGE = 4400
    UNAUTHORISED = 4401
    NO_CONSENT = 4403
    REPLACED = 4409
    TOO_FAST = 4429
    TRY_LATER = 4503


class Usage(Value):
    """Totals since `boot_id` began, so that a repeated or missing report changes no sum."""

    worn_s: float = Field(default=0, ge=0, le=1e10)
    limiter_s: float = Field(default=0, ge=0, le=1e10)
    whistle_s: float = Field(default=0, ge=0, le=1e10)
    dose_pa2h: float = Field(default=0, ge=0, le=1e10)
    dropouts: Count = 0
    input_db_spl: float | None = Field(default=None, ge=-200, le=200)  # this and the next: the last 10 s
    output_db_spl: float | None = Field(default=None, ge=-200, le=200)


class Reported(Message):
    """A device's whole state. `epoch` and `version` are those of the last `Desired` that it dealt with."""

    boot_id: ShortText
    agent_version: ShortText = ""
    epoch: Count = 0
    version: Count = 0
    refusal: str | None = Field(default=None, max_length=300)
    fitting_id: Count | None = None
    undone: bool = False
    model: Sha256 | None = None
    program: ProgramName = "quiet"
    volume_db: VolumeDb = 0
    consent: Consent = Consent.NOTHING
    full_scale_db_spl: float | None = Field(default=None, ge=60, le=160)
    model_undone: bool = False
    model_refused: Sha256 | None = None
    automatic: bool = True
    muted: bool = False
    asked_consent: Consent | None = None
    fault: str | None = Field(default=None, max_length=300)
    usage: Usage | None = None
    scene: Scene | None = None


class Hello(Message):
    """The first message on a connection."""

    device_id: DeviceId
    token: str = Field(max_length=200, repr=False)
    reported: Reported


class Request(Value):
    """Something that the wearer asked for on their phone. A device acts once on each rising `number`.

    A lower `consent` takes effect at once. A higher one waits for confirmation on the device.
    """

    number: Count
    volume_db: VolumeDb | None = None
    program: ProgramName | Literal["auto"] | None = None
    consent: Consent | None = None
    undo: bool = False
    clip: bool = False


class Desired(Message):
    """The whole state that the server wants. A device ignores it unless (`epoch`, `version`) has risen.

    `fitting_id` names the approved fitting and stays the same while scenes tune its programs. A wearer's
    undo holds until the id changes. `model` is a denoiser to fetch, or None for the one that shipped.
    """

    epoch: Count
    version: Count
    fitting_id: Count | None = None
    fitting: Fitting | None = None
    model: Sha256 | None = None
    bypass_denoiser: bool = False
    requests: tuple[Request, ...] = Field(default=(), max_length=16)


class PairingRequest(Message):
    """The body of `POST /api/device/pair` on the console."""

    code: ShortText


class Pairing(Message):
    """A device's identity, and the answer to a `PairingRequest`."""

    device_id: DeviceId
    token: str = Field(repr=False)
    gateway_url: str


def hash_token(token: str) -> str:
    """Tokens are 256 random bits, so a fast hash is enough. Only the hash is stored or put on the bus."""
    return hashlib.sha256(token.encode()).hexdigest()
