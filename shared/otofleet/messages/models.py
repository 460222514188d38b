"""Which models the services run. A model is named by the SHA-256 of its file in the model store."""

from otofleet.messages.device import Count, Message, Sha256


class ActiveModels(Message):
    """The console sends this on every change and every few seconds. None is the model that shipped."""

    denoiser: Sha256 | None = None
    shadow_denoiser: Sha256 | None = None
    bypass_denoiser: bool = False
    classifier: Sha256 | None = None
    clusters: Sha256 | None = None


class ShadowReport(Message):
    """How a candidate denoiser did on live audio that nobody heard, since the last report.

    `level_change_db` is its output level against the active model's. `problem` says why it could not run.
    """

    model: Sha256
    audio_seconds: float
    invalid_chunks: Count
    level_change_db: float
    cpu_seconds: float
    problem: str | None = None
