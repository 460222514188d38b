"""Changing a fitting at the few points that a clinician works with, and telling two fittings apart."""

from collections.abc import Iterator
from typing import Any, Literal, get_args

import numpy as np
from pydantic import Field, ValidationError

from otofleet.audiology.audiogram import SIDES, Side
from otofleet.audiology.fitting import (
    DEVICE_CEILING_DB_SPL,
    FREQUENCIES_HZ,
    LEVELS_DB_SPL,
    Fitting,
    ProgramName,
)
from otofleet.errors import InputError
from otofleet.values import Value, first_problem

HandleLevel = Literal[50, 65, 80]
HandleFrequency = Literal[250, 500, 1000, 2000, 4000, 6300]

_LEVELS, _FREQUENCIES = get_args(HandleLevel), get_args(HandleFrequency)


class GainChange(Value):
    ear: Side
    level_db_spl: HandleLevel
    frequency_hz: HandleFrequency
    change_db: float = Field(ge=-40, le=40)


class Adjustment(Value):
    """A gain change fades out towards the neighbouring points, and carries on past the outer ones."""

    gains: tuple[GainChange, ...] = ()
    ceiling_db_spl: dict[Side, float] = Field(default_factory=dict)
    noise_reduction_db: dict[ProgramName, float] = Field(default_factory=dict)


class Difference(Value):
    setting: str
    before: float | None
    after: float | None


def _weights(points: Any, handles: Any, handle: int) -> Any:
    return np.interp(points, handles, np.arange(len(handles)) == handle)


def adjusted(fitting: Fitting, adjustment: Adjustment) -> Fitting:
    values = fitting.model_dump()
    for side in {change.ear for change in adjustment.gains} | adjustment.ceiling_db_spl.keys():
        if values[side] is None:
            raise InputError(f"the fitting has nothing for the {side} ear")
    for change in adjustment.gains:
        by_level = _weights(LEVELS_DB_SPL, _LEVELS, _LEVELS.index(change.level_db_spl))
        by_band = _weights(
            np.log(FREQUENCIES_HZ), np.log(_FREQUENCIES), _FREQUENCIES.index(change.frequency_hz)
        )
        gain_db = np.add(values[change.ear]["gain_db"], change.change_db * np.outer(by_level, by_band))
        values[change.ear]["gain_db"] = gain_db.round(2).tolist()
    for side, ceiling_db_spl in adjustment.ceiling_db_spl.items():
        # The limits of the single bands move with the ceiling.
        shift_db = min(ceiling_db_spl, DEVICE_CEILING_DB_SPL) - values[side]["ceiling_db_spl"]
        limits_db_spl = np.add(values[side]["max_output_db_spl"], shift_db).clip(60, 140).round(1)
        values[side] |= {"ceiling_db_spl": ceiling_db_spl, "max_output_db_spl": limits_db_spl.tolist()}
    for program, reduction_db in adjustment.noise_reduction_db.items():
        values["programs"][program]["noise_reduction_db"] = reduction_db
        if program != "quiet":  # a scene's tuning may then go as far as the clinician did, and no further
            noisy = (values["programs"][name]["noise_reduction_db"] for name in ("speech_in_noise", "noise"))
            values["max_noise_reduction_db"] = max(noisy)
    try:
        return Fitting.model_validate(values)
    except ValidationError as error:
        raise InputError(f"the adjustment goes too far: {first_problem(error)}") from error


def _settings(fitting: Fitting) -> Iterator[tuple[str, float, bool]]:
    """Every number in a fitting: its name, its value and whether a clinician usually looks at it."""
    for side in SIDES:
        if ear := getattr(fitting, side):
            name = side.capitalize()
            for level, gains_db in zip(LEVELS_DB_SPL, ear.gain_db, strict=True):
                for hz, gain_db in zip(FREQUENCIES_HZ, gains_db, strict=True):
                    usual = level in _LEVELS and hz in _FREQUENCIES
                    yield f"{name} gain at {hz} Hz for {level} dB SPL (dB)", gain_db, usual
            for hz, limit_db_spl in zip(FREQUENCIES_HZ, ear.max_output_db_spl, strict=True):
                yield f"{name} output limit at {hz} Hz (dB SPL)", limit_db_spl, hz in _FREQUENCIES
            yield f"{name} output ceiling (dB SPL)", ear.ceiling_db_spl, True
    for key, program in fitting.programs:
        name = f"Program {key.replace('_', ' ')}"
        yield f"{name}: noise reduction (dB)", program.noise_reduction_db, True
        for hz, offset_db in zip(FREQUENCIES_HZ, program.offset_db, strict=True):
            yield f"{name}: offset at {hz} Hz (dB)", offset_db, hz in _FREQUENCIES
    yield "Attack (ms)", fitting.attack_ms, True
    yield "Release (ms)", fitting.release_ms, True
    yield "Most that a scene may cut (dB)", fitting.max_tuning_db, True
    yield "Most noise reduction for a scene (dB)", fitting.max_noise_reduction_db, True


def differences(before: Fitting, after: Fitting) -> list[Difference]:
    """The usual points that differ, and any other point that changed more than they did."""
    old, new = ({(name, usual): value for name, value, usual in _settings(f)} for f in (before, after))
    changed = [key for key in old | new if old.get(key) != new.get(key)]
    sizes = {key: abs(old[key] - new[key]) for key in changed if key in old and key in new}
    largest = max((size for (_, usual), size in sizes.items() if usual), default=0)
    shown = [key for key in changed if key[1] or sizes.get(key, 0) > largest + 0.02]
    return [Difference(setting=key[0], before=old.get(key), after=new.get(key)) for key in shown]
