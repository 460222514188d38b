"""What a load test does, and when each device does it."""

import math
from typing import Literal, Self, TypeAlias

from pydantic import Field, model_validator

from otofleet.messages.frames import CHUNK_S
from otofleet.values import Value

Shape: TypeAlias = Literal["steady", "ramp", "spike", "soak"]


class Plan(Value):
    devices: int = Field(ge=1, le=100_000)
    seconds: float = Field(ge=CHUNK_S, le=24 * 3600)
    shape: Shape = "steady"
    seed: int = Field(default=0, ge=0)
    jitter_ms: float = Field(default=0, ge=0, le=5000)
    loss: float = Field(default=0, ge=0, le=1)
    duplicates: float = Field(default=0, ge=0, le=1)
    drift_ppm: float = Field(default=0, ge=0, le=100_000)
    reconnect_at_s: float | None = Field(default=None, ge=0)
    statistics_only: bool = False
    full_scale_db_spl: float = Field(default=94, ge=60, le=160)
    processes: int = Field(default=1, ge=1, le=256)

    @model_validator(mode="after")
    def _reconnects_in_time(self) -> Self:
        if self.reconnect_at_s is not None and self.reconnect_at_s >= self.seconds:
            raise ValueError("reconnect_at_s must come before the run ends")
        return self

    @property
    def chunks(self) -> int:
        """The most that one device sends."""
        return math.ceil(round(self.seconds / CHUNK_S, 6))

    def window_s(self, device: int) -> tuple[float, float]:
        """When a device streams.

        A ramp adds devices over three quarters of the run, and a soak over its first twentieth. A spike runs
        a quarter of the fleet throughout and all of it in the middle third.
        """
        position = device / self.devices
        if self.shape == "spike" and position >= 1 / 4:
            return self.seconds / 3, 2 * self.seconds / 3
        joining = {"ramp": 3 / 4, "soak": 1 / 20}.get(self.shape, 0)
        return position * joining * self.seconds, self.seconds
