"""Every topic, with what it carries and how long Kafka keeps it."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from otofleet.messages.clinical import Assessment, Findings, Proposal, Scenes, Tunings
from otofleet.messages.device import Message
from otofleet.messages.faults import DeadLetter
from otofleet.messages.models import ActiveModels, ShadowReport
from otofleet.messages.sessions import Directions, Presence
from otofleet.messages.training import JobReport, TrainingJob

M = TypeVar("M", bound=Message)

MAX_RECORD_BYTES = 512 * 1024


@dataclass(frozen=True)
class AudioTopic:
    """Binary batches of chunks. Deletion lags behind retention, so 30 s keeps audio for about a minute."""

    name: str
    retention_s: int = 30


@dataclass(frozen=True)
class MessageTopic(Generic[M]):
    """One JSON message to a record. Retention is short, so that erasing a wearer completes within the hour."""

    name: str
    message: type[M]
    retention_s: int = 30 * 60


Topic = AudioTopic | MessageTopic[M]

AUDIO_RAW = AudioTopic("audio.raw")
AUDIO_MELPHASE = AudioTopic("audio.melphase")
AUDIO_CLEAN = AudioTopic("audio.clean")
REPORTED = MessageTopic("device.reported", Presence)
DESIRED = MessageTopic("device.desired", Directions)
AUDIOGRAMS = MessageTopic("audiograms", Assessment)
FINDINGS = MessageTopic("findings", Findings)
PROPOSALS = MessageTopic("proposals", Proposal)
SCENES = MessageTopic("scenes", Scenes)
TUNINGS = MessageTopic("tunings", Tunings)
ACTIVE_MODELS = MessageTopic("models.active", ActiveModels)
SHADOW_REPORTS = MessageTopic("models.shadow", ShadowReport)
TRAINING_JOBS = MessageTopic("training.jobs", TrainingJob)
TRAINING_REPORTS = MessageTopic("training.reports", JobReport)
DEAD_LETTERS = MessageTopic("dead.letters", DeadLetter, retention_s=7 * 24 * 3600)

ALL_TOPICS = tuple(
    topic for topic in list(globals().values()) if isinstance(topic, AudioTopic | MessageTopic)
)
