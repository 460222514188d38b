"""What a clinician should know of an ear, and which of those things call for a medical referral.

Most warning signs need a history, so an audiogram without flags clears nobody.
"""

from collections.abc import Sequence

import numpy as np

from otofleet.audiology.audiogram import Audiogram, Ear
from otofleet.audiology.criteria import NORMAL_BELOW_DB_HL, measured_gap, unmasked_gap
from otofleet.audiology.curves import FOUR, GRID_HZ, THREE, Curves, Decibels, Ears, Indices, Mask

_REFERRALS = {
    "sudden_change": "urgent: hearing fell 30 dB or more at three adjacent frequencies within 90 days",
    "rapid_change": "hearing fell markedly within 90 days",
    "large_change": "hearing fell by 30 dB or more at three adjacent frequencies since the last test",
    "air_bone_gap": "the air-bone gap averages 15 dB or more at 500, 1000 and 2000 Hz",
    "asymmetry": "this ear is markedly worse than the other",
    "unilateral_loss": "this ear has a moderate or worse loss and the other is normal",
    "profound_loss": "the loss is 80 dB HL or more, where an implant may serve better than an aid",
}
FLAG_TEXT = _REFERRALS | {
    "worsened": "hearing is worse than at the last test",
    "no_response": "there was no response at some frequency, so the loss may be greater than shown",
    "unmasked_gap": "the air-bone gap was measured without masking, so the other ear may have answered",
    "gap_at_4000_hz_only": "the gap at 4000 Hz alone is a known artefact of bone vibrators",
    "bone_worse_than_air": "bone conduction is over 15 dB worse than air, which suggests a test error",
    "high_frequency_loss": "there is a loss at high frequencies although the average is normal",
    "low_frequency_loss": "there is a loss at low frequencies although the average is normal",
    "mid_frequency_loss": "there is a loss at middle frequencies although the average is normal",
    "incomplete": "air conduction is missing at one or more of 500, 1000, 2000 and 4000 Hz",
    "network_disagrees": "the network would give another type",
}
REFERRAL_FLAGS = frozenset(_REFERRALS)

_HZ = np.array(GRID_HZ)
_LOCAL_LOSS_ABOVE_DB_HL = 25
_RECENT_DAYS = 90


def ear_flags(ears: Ears, previous: Sequence[Audiogram | None] | None = None) -> dict[str, Mask]:
    """Which ears have each flag. `previous` has each audiogram's last test, if there was one."""
    curves, paired = ears.curves, ears.other >= 0
    average_db_hl, other_db_hl = curves.average_db_hl, curves.average_db_hl[ears.other]
    worse_db = np.where(paired[:, None], curves.air - curves.air[ears.other], np.nan)
    gap_db, gap = curves.gap_db[:, THREE], measured_gap(curves)
    mean_gap_db = np.nansum(gap_db, axis=1) / np.maximum((~np.isnan(gap_db)).sum(axis=1), 1)
    local_loss = (curves.air > _LOCAL_LOSS_ABOVE_DB_HL) & (average_db_hl < NORMAL_BELOW_DB_HL)[:, None]
    return _change_flags(ears, previous or ()) | {
        "air_bone_gap": mean_gap_db >= 15,
        "asymmetry": _adjacent(worse_db, 15, 2) | (np.nansum(worse_db[:, THREE], axis=1) / 3 > 15),
        "unilateral_loss": paired & (average_db_hl >= 35) & (other_db_hl < NORMAL_BELOW_DB_HL),
        "profound_loss": average_db_hl >= 80,
        "no_response": (curves.air_no_response | curves.bone_no_response).any(axis=1),
        "unmasked_gap": unmasked_gap(curves),
        "gap_at_4000_hz_only": measured_gap(curves, "paper") & ~gap,
        "bone_worse_than_air": ((curves.gap_db < -15) & ~curves.bone_no_response).any(axis=1),
        "high_frequency_loss": local_loss[:, _HZ >= 2000].any(axis=1),
        "low_frequency_loss": local_loss[:, _HZ < 1000].any(axis=1),
        "mid_frequency_loss": local_loss[:, (_HZ >= 1000) & (_HZ < 2000)].any(axis=1),
        "incomplete": np.isnan(curves.air[:, FOUR]).any(axis=1),
    }


def flag_names(flags: dict[str, Mask]) -> list[tuple[str, ...]]:
    """Each ear's flags by name."""
    codes = sum(found.astype(np.int64) << bit for bit, found in enumerate(flags.values()))
    distinct, which = np.unique(codes, return_inverse=True)
    names = [tuple(name for bit, name in enumerate(flags) if code >> bit & 1) for code in distinct.tolist()]
    return [names[index] for index in which.tolist()]


def _change_flags(ears: Ears, previous: Sequence[Audiogram | None]) -> dict[str, Mask]:
    before: dict[int, Ear] = {}
    recent = np.zeros(len(ears.owner), bool)
    for row, (owner, side) in enumerate(zip(ears.owner, ears.sides, strict=True) if previous else ()):
        last, now = previous[owner], ears.audiograms[owner].tested_on
        if last is None or side not in last.ears():
            continue
        days = (now - last.tested_on).days if now and last.tested_on else None
        if days is None or days >= 0:
            before[row], recent[row] = last.ears()[side], days is not None and days <= _RECENT_DAYS
    rows: Indices = np.array(list(before), np.intp)
    fall_db = ears.curves.air[rows] - Curves.of(list(before.values())).air
    large, worse = np.zeros_like(recent), np.zeros_like(recent)
    large[rows] = _adjacent(fall_db, 30, 3)
    worse[rows] = _adjacent(fall_db, 15, 2) | _adjacent(fall_db, 10, 3) | (fall_db >= 20).any(axis=1)
    return {
        "sudden_change": large & recent,
        "rapid_change": worse & recent & ~large,
        "large_change": large & ~recent,
        "worsened": worse & ~recent & ~large,
    }


def _adjacent(differences_db: Decibels, least_db: float, count: int) -> Mask:
    """Whether `count` neighbours among the frequencies that were tested all differ by `least_db`."""
    run, found = np.zeros(len(differences_db), int), np.zeros(len(differences_db), bool)
    for column in differences_db.T:
        run = np.where(np.isnan(column), run, (run + 1) * (column >= least_db))
        found |= run >= count
    return found
