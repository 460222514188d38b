"""Measuring one ear's microphone and receiver against a sound level meter."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

from otofleet.arrays import Floats
from otofleet.audiology.audiogram import SIDES, Side
from otofleet.audiology.fitting import FREQUENCIES_HZ
from otofleet.dsp.levels import level_dbfs
from otofleet.errors import InputError
from otofleet.hearing_aid.calibration import MAX_RESPONSE_CORRECTION_DB, EarCalibration
from otofleet.hearing_aid.signals import tone
from otofleet.values import checked
from otofleet_agent import bench
from otofleet_agent.cards import CardError, find_device
from otofleet_agent.folder import Calibration, Card

TONE_DBFS = -40.0
TONES_HZ = (250, 500, 1000, 2000, 2500, 3150, 4000, 6300)

_RECORDING_S = 1
_SAFE_BLOCK_SAMPLES = 2048
_LEAST_RISE_DB = 15.0
_MOST_WAVER_DB = 2.0
CLIPPING = 0.99


def calibrated(
    before: Calibration, sides: list[Side], measure: Callable[[Card, Side], EarCalibration]
) -> Calibration:
    """Measure these ears anew. The card is stored by name, since the system's default may change."""
    card = Card(
        input=find_device(before.card.input, "input").name,
        output=find_device(before.card.output, "output").name,
        block_samples=before.card.block_samples,
    )
    after = before.model_copy(update={"card": card} | {side: measure(card, side) for side in sides})
    with suppress(CardError):  # it only tells the canceller where to look first
        return after.model_copy(update={"round_trip_ms": bench.measure_round_trip_ms(after)})
    return after


def measure_ear(
    card: Card, side: Side, *, wait_for: Callable[[str], None], ask_level: Callable[[str], float]
) -> EarCalibration:
    """`wait_for` returns once the user has followed an instruction. `ask_level` gets a reading in dB SPL."""
    card = card.model_copy(update={"block_samples": _SAFE_BLOCK_SAMPLES})
    microphone_db_spl = _measure_microphone(card, side, wait_for, ask_level)
    wait_for(f"Seal the {side} receiver to the meter's coupler. Nobody may be wearing it")
    full_scales_db_spl = []
    for frequency_hz in TONES_HZ:
        with bench.playing(card, partial(_tone, frequency_hz), tuple(side == other for other in SIDES)):
            full_scales_db_spl.append(ask_level(f"{frequency_hz} Hz") - TONE_DBFS)
    response_db_spl = np.interp(np.log(FREQUENCIES_HZ), np.log(TONES_HZ), full_scales_db_spl)
    shortfall_db = np.minimum(max(full_scales_db_spl) - response_db_spl, MAX_RESPONSE_CORRECTION_DB)
    return checked(
        EarCalibration,
        microphone_full_scale_db_spl=round(microphone_db_spl, 1),
        receiver_full_scale_db_spl=max(full_scales_db_spl),
        receiver_shortfall_db=shortfall_db.round(1).tolist(),
    )


def _tone(frequency_hz: float, rate_hz: int) -> Floats:
    return tone(frequency_hz, TONE_DBFS, rate_hz, rate_hz)


def _measure_microphone(
    card: Card, side: Side, wait_for: Callable[[str], None], ask_level: Callable[[str], float]
) -> float:
    """A tone that the microphone missed would make it seem deaf, and the aid far too loud."""

    def listen() -> list[Floats]:
        recorded = bench.record(card, bench.silence(_RECORDING_S)).recorded
        samples = recorded[:, min(SIDES.index(side), recorded.shape[1] - 1)]
        return np.array_split(samples - samples.mean(), 4)

    wait_for("Make the room quiet")
    room_dbfs = level_dbfs(np.concatenate(listen()))
    wait_for(f"Put the meter beside the {side} microphone and play a steady 1 kHz tone, or fit a calibrator")
    parts = listen()
    levels_dbfs = [level_dbfs(part) for part in parts]
    if max(np.abs(part).max() for part in parts) > CLIPPING:
        raise InputError(f"the {side} microphone clips. Use a softer tone, or lower its level in alsamixer")
    if min(levels_dbfs) < room_dbfs + _LEAST_RISE_DB:
        raise InputError(f"the {side} microphone hardly heard the tone. Make it louder, or check the cable")
    if max(levels_dbfs) - min(levels_dbfs) > _MOST_WAVER_DB:
        raise InputError(
            "the tone's level wavered. Hold everything still, and turn off the card's automatic gain"
        )
    return ask_level("The tone") - float(np.mean(levels_dbfs))
