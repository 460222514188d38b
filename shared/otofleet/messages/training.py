"""Training jobs. The bus carries the order and the progress, and a folder in `data_dir` carries the data.

The console repeats a `TrainingJob` until it has a final `JobReport`, and then deletes the folder. Deleting it
sooner cancels the job.
"""

from pathlib import Path
from typing import Annotated, Literal, TypeAlias

from pydantic import Field

from otofleet.audiology.audiogram import Audiogram, Side
from otofleet.audiology.findings import LossType
from otofleet.audiology.fitting import Fitting
from otofleet.messages.device import Message, Sha256
from otofleet.values import Value

ModelKind: TypeAlias = Literal["denoiser", "classifier", "clusters"]
JobKind: TypeAlias = Literal["denoiser", "classifier", "clusters", "offsets"]
JobKey: TypeAlias = Annotated[str, Field(pattern="^[0-9a-f]{32}$")]

EXAMPLES_FILE = "examples.json"
NOISE_FOLDER = "noise"


def model_kind(kind: JobKind) -> ModelKind:
    """Gain offsets are part of the clusters' file."""
    return "clusters" if kind == "offsets" else kind


def jobs_folder(data_dir: Path) -> Path:
    return data_dir / "training"


class TrainingJob(Message):
    """`base_model` is the one to beat, or None for the one that shipped. Only networks take `steps`."""

    key: JobKey
    kind: JobKind
    base_model: Sha256 | None
    steps: int = Field(ge=1)


class Example(Value):
    """`person` only tells whose examples belong together. It is no wearer's number."""

    person: int
    audiogram: Audiogram
    corrections: dict[Side, LossType] = Field(default_factory=dict)
    kept_fitting: Fitting | None = None


class Examples(Message):
    """The content of `EXAMPLES_FILE`."""

    examples: tuple[Example, ...]


class Scores(Value):
    """The candidate and the current model on the same `held_out` examples, which neither learned from."""

    metric: str
    score: float
    current_score: float
    held_out: int
    details: dict[str, float] = Field(default_factory=dict)


class JobReport(Message):
    """`model` is in the model store, and is named only if it beat the current one."""

    key: JobKey
    status: Literal["running", "finished", "failed"]
    progress: float = Field(default=0, ge=0, le=1)
    message: str = ""
    model: Sha256 | None = None
    scores: Scores | None = None
