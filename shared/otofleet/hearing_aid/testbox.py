"""The simulated test box, which every fitting must pass before a device wears it."""

from functools import lru_cache

import numpy as np

from otofleet.audiology.audiogram import SIDES, Side
from otofleet.audiology.fitting import FREQUENCIES_HZ, LEVELS_DB_SPL, EarFitting, Fitting, Programs
from otofleet.hearing_aid import measurements
from otofleet.values import Value

MAX_DELAY_MS = 8.0
MAX_GAIN_ERROR_DB = 3.0
MAX_DISTORTION_PERCENT = 1.0
MAX_TIMING_ERROR = 0.2

_JUDGED = slice(FREQUENCIES_HZ.index(250), FREQUENCIES_HZ.index(6300) + 1)


class Measure(Value):
    """`value` is None where the measure does not apply to the fitting, and `note` then says why."""

    ear: Side
    name: str
    value: float | None
    unit: str
    limit: str
    passed: bool
    note: str = ""


class Curve(Value):
    """Gain for speech-shaped noise. Points where the limiter was at work are shown but not judged."""

    ear: Side
    input_db_spl: int
    frequencies_hz: tuple[int, ...]
    target_db: tuple[float, ...]
    measured_db: tuple[float, ...]
    limited: tuple[bool, ...]


class Report(Value):
    passed: bool
    problem: str | None
    measures: tuple[Measure, ...]
    curves: tuple[Curve, ...]


def run_testbox(fitting: Fitting, *, denoise: bool = False) -> Report:
    """Measure each fitted ear in the quiet program. With `denoise`, delay is measured with the model running.

    Results are remembered per ear, so tuning the other programs costs no second run.
    """
    measures: list[Measure] = []
    curves: list[Curve] = []
    for side in SIDES:
        if (ear := getattr(fitting, side)) is not None:
            alone = Fitting(
                left=ear,
                programs=Programs(quiet=fitting.programs.quiet),
                attack_ms=fitting.attack_ms,
                release_ms=fitting.release_ms,
            )
            ear_measures, ear_curves = _test_ear(alone, ear, denoise)
            measures += (measure.model_copy(update={"ear": side}) for measure in ear_measures)
            curves += (curve.model_copy(update={"ear": side}) for curve in ear_curves)
    problems = [
        f"{measure.ear} ear: {measure.name.replace('_', ' ')} is {measure.value:g} {measure.unit}"
        f"{measure.note and ' '}{measure.note}, and must be {measure.limit}"
        for measure in measures
        if not measure.passed
    ]
    problem = next(iter(problems), None) if measures else "the fitting has no ear"
    return Report(passed=problem is None, problem=problem, measures=tuple(measures), curves=tuple(curves))


def refusal(fitting: Fitting) -> str | None:
    """Why a device may not wear this fitting, or None."""
    problem = run_testbox(fitting).problem
    return problem and f"it failed the test box: {problem}"


@lru_cache(maxsize=1024)
def _test_ear(fitting: Fitting, ear: EarFitting, denoise: bool) -> tuple[list[Measure], list[Curve]]:
    curves = [
        Curve(
            ear="left",
            input_db_spl=level_db_spl,
            frequencies_hz=FREQUENCIES_HZ[_JUDGED],
            target_db=np.add(
                ear.gain_db[LEVELS_DB_SPL.index(level_db_spl)], fitting.programs.quiet.offset_db
            )[_JUDGED].tolist(),
            measured_db=gains.gain_db[_JUDGED].round(1).tolist(),
            limited=gains.limited[_JUDGED].tolist(),
        )
        for level_db_spl, gains in zip(
            measurements.GAIN_LEVELS_DB_SPL, measurements.speech_gains(fitting, "left"), strict=True
        )
    ]
    attack_ms, release_ms = measurements.attack_and_release_ms(fitting, "left") or (None, None)
    measures = [
        _at_most("delay", measurements.delay_ms(fitting, "left", denoise=denoise), "ms", MAX_DELAY_MS),
        _gain_error(curves),
        _at_most(
            "max_output", measurements.loudest_output_db_spl(fitting, "left"), "dB SPL", ear.ceiling_db_spl
        ),
        _at_most("distortion", measurements.distortion_percent(fitting, "left"), "%", MAX_DISTORTION_PERCENT),
        _timing("attack", attack_ms, fitting.attack_ms),
        _timing("release", release_ms, fitting.release_ms),
    ]
    return measures, curves


def _at_most(name: str, value: float | None, unit: str, most: float, note: str = "") -> Measure:
    return Measure(
        ear="left",
        name=name,
        value=None if value is None else round(value, 2),
        unit=unit,
        limit=f"at most {most:g} {unit}",
        passed=value is None or value <= most,
        note=note,
    )


def _gain_error(curves: list[Curve]) -> Measure:
    errors = [
        (abs(measured_db - target_db), f"at {frequency_hz} Hz for {curve.input_db_spl} dB SPL")
        for curve in curves
        for frequency_hz, target_db, measured_db, limited in zip(
            curve.frequencies_hz, curve.target_db, curve.measured_db, curve.limited, strict=True
        )
        if not limited
    ]
    error_db, note = max(errors) if errors else (None, "the limiter is never idle")
    return _at_most("gain_error", error_db, "dB", MAX_GAIN_ERROR_DB, note)


def _timing(name: str, measured_ms: float | None, setting_ms: float) -> Measure:
    return Measure(
        ear="left",
        name=name,
        value=None if measured_ms is None else round(measured_ms, 2),
        unit="ms",
        limit=f"within {MAX_TIMING_ERROR:.0%} of {setting_ms:g} ms",
        passed=measured_ms is None or abs(measured_ms - setting_ms) <= MAX_TIMING_ERROR * setting_ms,
        note="too little compression at 2 kHz to time" if measured_ms is None else "",
    )
