"""From a fitting, a calibration and the wearer's controls to the numbers that one ear's loop reads."""

from dataclasses import dataclass

import numpy as np

from otofleet.audiology.audiogram import Side
from otofleet.audiology.fitting import (
    DEVICE_CEILING_DB_SPL,
    FREQUENCIES_HZ,
    LEVELS_DB_SPL,
    EarFitting,
    Fitting,
    Program,
    ProgramName,
)
from otofleet.dsp.levels import db_to_amplitude
from otofleet.dsp.melphase import SAMPLE_RATE_HZ
from otofleet.hearing_aid import compressor
from otofleet.hearing_aid.calibration import EarCalibration
from otofleet.hearing_aid.compiled import Record, record
from otofleet.hearing_aid.limiter import LIMITER_MARGIN_DB

UNCALIBRATED_CEILING_DBFS = -20.0
ASSUMED_FULL_SCALE_DB_SPL = 120.0

EAR_SETTINGS = record(
    compressor=compressor.COMPRESSOR_SETTINGS,
    ceiling_power=float,
    most_amplitude=float,
    noise_reduction_db=float,
    muted=bool,
    returned_delay_samples=int,
)


def _flat_ear(gain_db: float, ceiling_db_spl: float) -> EarFitting:
    return EarFitting(
        gain_db=((gain_db,) * len(FREQUENCIES_HZ),) * len(LEVELS_DB_SPL),
        max_output_db_spl=(ceiling_db_spl,) * len(FREQUENCIES_HZ),
        ceiling_db_spl=ceiling_db_spl,
    )


def flat_fitting(gain_db: float, ceiling_db_spl: float = DEVICE_CEILING_DB_SPL) -> Fitting:
    """The same gain at every frequency and level, in both ears."""
    ear = _flat_ear(gain_db, ceiling_db_spl)
    return Fitting(left=ear, right=ear)


_NO_GAIN = _flat_ear(0, ASSUMED_FULL_SCALE_DB_SPL + UNCALIBRATED_CEILING_DBFS)
_UNCALIBRATED = EarCalibration(
    microphone_full_scale_db_spl=ASSUMED_FULL_SCALE_DB_SPL,
    receiver_full_scale_db_spl=ASSUMED_FULL_SCALE_DB_SPL,
)


@dataclass(frozen=True)
class Controls:
    """With `returned_delay_ms`, the returned stream is played that long after it was heard."""

    program: ProgramName = "quiet"
    volume_db: float = 0.0
    muted: bool = False
    denoise: bool = True
    returned_delay_ms: float = 0.0


def ear_settings(
    fitting: Fitting | None, side: Side, calibration: EarCalibration | None, controls: Controls
) -> Record:
    """An array of one EAR_SETTINGS. An ear that is not both fitted and calibrated gets no gain."""
    fitting = fitting or Fitting()
    ear: EarFitting | None = getattr(fitting, side)
    program: Program = getattr(fitting.programs, controls.program)
    offset_db = np.add(program.offset_db, controls.volume_db)
    if ear is None or calibration is None:
        ear, offset_db = _NO_GAIN, np.minimum(offset_db, 0)
    most_amplitude = 1.0 if calibration else db_to_amplitude(UNCALIBRATED_CEILING_DBFS)
    calibration = calibration or _UNCALIBRATED

    ceiling_db_spl = min(ear.ceiling_db_spl, DEVICE_CEILING_DB_SPL)
    ceiling_dbfs = min(ceiling_db_spl - calibration.receiver_full_scale_db_spl, 0)
    to_dbfs = np.subtract(calibration.receiver_shortfall_db, calibration.receiver_full_scale_db_spl)

    array = np.zeros(1, EAR_SETTINGS)
    settings = array[0]
    compressor.configure(
        settings["compressor"],
        compressor.gain_table_db(ear.gain_db)
        + offset_db
        + calibration.microphone_full_scale_db_spl
        + to_dbfs,
        full_scale_db_spl=calibration.microphone_full_scale_db_spl,
        attack_ms=fitting.attack_ms,
        release_ms=fitting.release_ms,
    )
    # A loud tone is held in its own channel, just below where the limiter would turn everything down.
    settings["compressor"]["most_dbfs"] = np.minimum(
        ear.max_output_db_spl + to_dbfs, ceiling_dbfs - LIMITER_MARGIN_DB - 0.5
    )
    settings["ceiling_power"] = db_to_amplitude(ceiling_dbfs) ** 2 / 2
    settings["most_amplitude"] = most_amplitude
    settings["noise_reduction_db"] = controls.denoise * min(
        program.noise_reduction_db, fitting.max_noise_reduction_db
    )
    settings["muted"] = controls.muted
    settings["returned_delay_samples"] = round(controls.returned_delay_ms * SAMPLE_RATE_HZ / 1000)
    return array
