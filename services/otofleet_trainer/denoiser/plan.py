"""The choices of one training run."""

from typing import Literal, TypeAlias

from pydantic import Field

from otofleet.values import Value

Architecture: TypeAlias = Literal["mask", "paper", "autoencoder"]


class Plan(Value):
    """`mask` is the shipped architecture. The other two exist for `otofleet evaluate denoiser`."""

    architecture: Architecture = "mask"
    steps: int = Field(default=22_000, ge=1)
    batch_size: int = Field(default=24, ge=1)
    learning_rate: float = Field(default=4e-3, gt=0)
    adversarial: bool = True
    seed: int = Field(default=0, ge=0)
    threads: int = Field(default=1, ge=1)
    validate_every: int = Field(default=2000, ge=1)
    validation_examples: int = Field(default=100, ge=1)
