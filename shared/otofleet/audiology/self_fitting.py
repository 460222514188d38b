"""Finding a preset without an audiogram, by a few paired comparisons."""

from collections.abc import Collection, Sequence
from typing import Literal, TypeAlias

import numpy as np

from otofleet.audiology.audiogram import Audiogram
from otofleet.audiology.cautions import age_cautions, ear_cautions
from otofleet.audiology.clusters import MAX_COMPARISONS, Clusters
from otofleet.audiology.curves import GRID_HZ, Curves, Ears
from otofleet.audiology.findings import Finding
from otofleet.audiology.fitting import LEVELS_DB_SPL, Fitting
from otofleet.audiology.flags import ear_flags, flag_names
from otofleet.audiology.max_output import max_output_db_spl
from otofleet.audiology.prescription import Prescriptions
from otofleet.errors import InputError
from otofleet.values import Value

__all__ = ["MAX_COMPARISONS", "SYMPTOMS", "Answer", "Choice", "Comparison", "blockers", "next_step"]

Answer: TypeAlias = Literal["a", "b"]

SYMPTOMS = {
    "deformity": "Is either ear misshapen, from birth or from an injury?",
    "discharge": "Has fluid, pus or blood come from an ear in the last 90 days?",
    "sudden_loss": "Has your hearing worsened suddenly or quickly in the last 90 days?",
    "one_sided_loss": "Is your hearing much worse in one ear than in the other?",
    "dizziness": "Do you have spells of dizziness?",
    "blockage": "Is an ear blocked by wax or by something in it?",
    "pain": "Do you have pain or discomfort in an ear?",
}
"""The FDA's warning signs that need no audiogram. A yes to any of them calls for a doctor."""


class Comparison(Value):
    """Play both and ask which is better. `a` is the quieter, and comes first. `number` counts from 1."""

    number: int
    a: Fitting
    b: Fitting


class Choice(Value):
    preset: int
    fitting: Fitting


def blockers(
    age_years: float | None,
    audiogram: Audiogram | None = None,
    findings: Sequence[Finding] = (),
    symptoms: Collection[str] = (),
) -> tuple[str, ...]:
    """Why this wearer may not fit themselves. `symptoms` are the keys of `SYMPTOMS` that got a yes."""
    reasons: tuple[str, ...] = ear_cautions((finding.ear, finding.flags) for finding in findings)
    if audiogram:
        ears = Ears.of([audiogram])
        reasons += ear_cautions(zip(ears.sides, flag_names(ear_flags(ears)), strict=True))
        age_years = audiogram.age_years if age_years is None else age_years
    reasons += age_cautions(age_years)
    if age_years is None:
        reasons += ("The wearer's age is unknown, and only adults may fit themselves.",)
    reasons += tuple(
        f"See a doctor first, as the answer to this was yes: {SYMPTOMS.get(s, s)}" for s in symptoms
    )
    return tuple(dict.fromkeys(reasons))


def next_step(clusters: Clusters, answers: Sequence[Answer]) -> Comparison | Choice:
    """What follows from the answers so far. The choice is always the preset that won the last comparison."""
    path = "".join(answers)
    if path in clusters.comparisons:
        a, b = clusters.comparisons[path]
        return Comparison(number=len(path) + 1, a=preset_fitting(clusters, a), b=preset_fitting(clusters, b))
    if path[:-1] not in clusters.comparisons or path[-1] not in "ab":
        raise InputError("these answers do not fit the comparisons: start again")
    preset = clusters.comparisons[path[:-1]]["ab".index(path[-1])]
    return Choice(preset=preset, fitting=preset_fitting(clusters, preset))


def preset_fitting(clusters: Clusters, preset: int) -> Fitting:
    """For both ears. Nothing is known of them, so the output is limited as for normal hearing."""
    normal_db_hl = np.zeros((1, len(GRID_HZ)))
    limits_db_spl = max_output_db_spl(Curves.of_levels(normal_db_hl), normal_db_hl)
    gain_db = np.reshape(clusters.presets[preset], (1, len(LEVELS_DB_SPL), -1))
    ear = Prescriptions(gain_db, limits_db_spl).ear_fitting(0)
    return Fitting(left=ear, right=ear)
