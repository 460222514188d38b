"""Short ways to write audiograms."""

import numpy as np

from otofleet.audiogram_files.cells import parse_threshold
from otofleet.audiology.audiogram import Audiogram, Ear

FOUR_HZ = (500, 1000, 2000, 4000)
SIX_HZ = (250, 500, 1000, 2000, 4000, 8000)


def curve(text):
    """Four or six cells, as in a file, with `-` for not tested."""
    cells = [parse_threshold(cell) for cell in text.split()]
    frequencies_hz = SIX_HZ if len(cells) == 6 else FOUR_HZ
    return {hz: cell for hz, cell in zip(frequencies_hz, cells, strict=False) if cell}


def ear(air, bone="", **more):
    return Ear(air=curve(air), bone=curve(bone), **more)


def left(air, bone="", **details):
    return Audiogram(left=ear(air, bone), **details)


def survey(people, seed=0):
    """Invented older adults with sloping losses."""
    random = np.random.default_rng(seed)
    audiograms = []
    for number in range(people):
        line_db_hl = random.uniform(0, 60) + random.uniform(0, 11) * np.array([0, 0, 1, 2, 3, 4])
        levels = (5 * np.round((line_db_hl + random.normal(0, 3, (2, 6))) / 5)).clip(-10, 110)
        one, other = (ear(" ".join(map(str, row))) for row in levels)
        sex = ("female", "male")[number % 2]
        audiograms.append(
            Audiogram(id=f"p{number}", left=one, right=other, age_years=55 + number % 30, sex=sex)
        )
    return audiograms
