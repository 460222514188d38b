"""The bodies of the console's `/api/simulations` routes, through which a load test gets its fleet."""

from pydantic import Field

from otofleet.audiology.audiogram import Audiogram
from otofleet.audiology.findings import Finding
from otofleet.audiology.fitting import EarMatch, Fitting, ProgramName
from otofleet.messages.device import DeviceId, Message, ShortText
from otofleet.values import Value

MAX_ENROLMENT = 1000


class Enrolment(Message):
    """One device and one wearer for each audiogram."""

    audiograms: tuple[Audiogram, ...] = Field(min_length=1, max_length=MAX_ENROLMENT)
    formula: ShortText | None = None


class Approvals(Message):
    """None stands for every device of the run."""

    device_ids: tuple[DeviceId, ...] | None = Field(default=None, max_length=10_000)


class Approved(Message):
    """The fitting that each device is now meant to run. One that has had no proposal yet is absent."""

    fitting_ids: dict[DeviceId, int]


class SimulatedDevice(Value):
    """`findings` is None until the audiogram is assessed. `proposal_id` is a fitting that awaits approval."""

    device_id: DeviceId
    wearer_id: int
    online: bool
    findings: tuple[Finding, ...] | None
    problem: str | None
    formula: str | None
    left: EarMatch | None
    right: EarMatch | None
    proposal_id: int | None
    wanted_fitting_id: int | None
    running_fitting_id: int | None
    wanted_version: int
    running_version: int
    confirmed: bool
    program: ProgramName | None
    tuned: bool


class SimulatedDetail(Value):
    """`fitting` is what the device is sent, with its tuning applied."""

    device: SimulatedDevice
    audiogram: Audiogram
    fitting: Fitting | None
