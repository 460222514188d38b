"""The way from an audiogram to a proposed fitting, and from scenes to tuned programs.

The classifier and the recommender keep no records. The console repeats an `Assessment` until its `Proposal`
arrives, and takes each `audiogram_id` once. That id is a random ticket, and no record's number.
"""

from otofleet.audiology.audiogram import Audiogram
from otofleet.audiology.findings import Finding
from otofleet.audiology.fitting import Recommendation, Tuning
from otofleet.dsp.scene import Scene
from otofleet.messages.device import DeviceId, Message


class Assessment(Message):
    """Audiograms travel with an empty `id`, so that no name reaches the bus.

    `gap_confirmed` is a clinician's word that an unmasked air-bone gap is real and should get gain.
    """

    audiogram_id: int
    audiogram: Audiogram
    previous: Audiogram | None = None
    formula: str | None = None
    gap_confirmed: bool = False


class Findings(Message):
    assessment: Assessment
    findings: tuple[Finding, ...]


class Proposal(Message):
    """`problem` says why there is no `recommendation`."""

    audiogram_id: int
    findings: tuple[Finding, ...]
    recommendation: Recommendation | None
    problem: str | None = None


class Scenes(Message):
    scenes: dict[DeviceId, Scene]


class Tunings(Message):
    tunings: dict[DeviceId, Tuning]
