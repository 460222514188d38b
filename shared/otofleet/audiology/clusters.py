"""The fitting-cluster model: classes of insertion gain, and the presets for wearers without an audiogram."""

from typing import Annotated, Literal, Self, TypeAlias

import numpy as np
from pydantic import Field, model_validator

from otofleet.audiology.curves import Decibels, Indices
from otofleet.audiology.fitting import FREQUENCIES_HZ, LEVELS_DB_SPL
from otofleet.values import Value

GAINS = len(LEVELS_DB_SPL) * len(FREQUENCIES_HZ)
MAX_OFFSET_DB = 6.0
MAX_PRESET_GAIN_DB = 40.0
MAX_COMPARISONS = 6
NO_MATCH_BEYOND_DB = 8.0

_Gains: TypeAlias = Annotated[
    tuple[Annotated[float, Field(ge=0, le=80)], ...], Field(min_length=GAINS, max_length=GAINS)
]
_Offsets: TypeAlias = Annotated[
    tuple[Annotated[float, Field(ge=-MAX_OFFSET_DB, le=MAX_OFFSET_DB)], ...],
    Field(min_length=len(FREQUENCIES_HZ), max_length=len(FREQUENCIES_HZ)),
]


class Cluster(Value):
    """`gain_db` is the centre, level by level. `offset_db` is learnt from wearers' accepted changes."""

    gain_db: _Gains
    offset_db: _Offsets = (0.0,) * len(FREQUENCIES_HZ)


class Clusters(Value):
    """`comparisons` maps the answers so far, such as "" or "ab", to the two presets to compare next."""

    v: Literal[1] = 1
    clusters: tuple[Cluster, ...] = Field(min_length=1, max_length=64)
    presets: tuple[_Gains, ...] = Field(min_length=2, max_length=256)
    comparisons: dict[
        Annotated[str, Field(pattern="^[ab]*$", max_length=MAX_COMPARISONS - 1)], tuple[int, int]
    ]

    @model_validator(mode="after")
    def _presets_are_safe(self) -> Self:
        named = {preset for pair in self.comparisons.values() for preset in pair}
        if "" not in self.comparisons or not named <= set(range(len(self.presets))):
            raise ValueError("the comparisons do not match the presets")
        if max(map(max, self.presets)) > MAX_PRESET_GAIN_DB:
            raise ValueError(f"a preset has more than {MAX_PRESET_GAIN_DB:g} dB of gain")
        return self

    def nearest(self, gain_db: Decibels) -> tuple[Indices, Decibels]:
        """Each ear's nearest cluster and its RMS distance in dB, from (ears, levels, frequencies) gains."""
        centres_db = np.array([cluster.gain_db for cluster in self.clusters])
        distances_db = rms_distances_db(gain_db.reshape(-1, GAINS), centres_db)
        return distances_db.argmin(axis=1), distances_db.min(axis=1)

    def with_offsets(self, gain_db: Decibels) -> Decibels:
        """Add each ear's cluster's offset. An ear with no good match, or a band with no gain, gets none."""
        nearest, distance_db = self.nearest(gain_db)
        offsets_db = np.array([cluster.offset_db for cluster in self.clusters])[nearest]
        offsets_db[distance_db > NO_MATCH_BEYOND_DB] = 0
        result: Decibels = gain_db + np.minimum(offsets_db[:, None], gain_db)
        return result.clip(0, 80)


def rms_distances_db(rows_db: Decibels, centres_db: Decibels) -> Decibels:
    """(rows, centres)."""
    squares = (rows_db**2).sum(axis=1)[:, None] - 2 * rows_db @ centres_db.T + (centres_db**2).sum(axis=1)
    distances_db: Decibels = np.sqrt(np.maximum(squares, 0) / rows_db.shape[1])
    return distances_db
