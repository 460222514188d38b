"""A wearer's choice of a preset by paired comparisons, heard through their own device.

A clinician allows it first, and approves the outcome. The wearer's `self_fitting` column is None when it is
not allowed, and otherwise holds a `_State`.
"""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from otofleet.audiology.audiogram import Audiogram
from otofleet.audiology.findings import Finding
from otofleet.audiology.self_fitting import Answer, Choice, Comparison, blockers, next_step
from otofleet.model_store import ModelStore
from otofleet.recommending import Recommender
from otofleet.values import Value
from otofleet_console.clinic import fittings, triage
from otofleet_console.errors import ConflictError, ForbiddenError
from otofleet_console.fleet import desired
from otofleet_console.store.database import Row, Transaction
from otofleet_console.store.schema import audiograms, devices, wearers

TRIAL_S = 600


class _State(Value):
    """The clusters are those of the first comparison, since the answers mean nothing with others."""

    answers: tuple[Answer, ...] | None = None
    clusters: str | None = None
    playing: Answer | None = None


def end_trials(tx: Transaction, which: sa.ColumnElement[bool]) -> None:
    """Put these wearers' devices back on their approved fittings."""
    trying = wearers.update().where(which, wearers.c.trial_until.is_not(None))
    if wearer_ids := tx.values(trying.values(fittings.NO_TRIAL).returning(wearers.c.id)):
        desired.change(tx, devices.c.wearer_id.in_(wearer_ids))


def permit(tx: Transaction, wearer_id: int, *, allowed: bool) -> None:
    tx.update(wearers, wearer_id, self_fitting=_State() if allowed else None)
    end_trials(tx, wearers.c.id == wearer_id)


def _state(wearer: Row) -> _State:
    if wearer.self_fitting is None:
        raise ForbiddenError("your clinician has not opened this for you")
    return _State.model_validate(wearer.self_fitting)


def progress(wearer: Row) -> dict[str, Any]:
    state = _state(wearer)
    comparison = None if state.answers is None else len(state.answers) + 1
    return {"comparison": comparison, "playing": state.playing if wearer.trial else None}


def begin(
    tx: Transaction, wearer: Row, age_years: float, symptoms: Sequence[str], clusters: str | None
) -> tuple[str, ...]:
    _state(wearer)
    test = wearer.audiogram_id and tx.get(audiograms, wearer.audiogram_id)
    audiogram = Audiogram.model_validate(test.audiogram) if test else None
    findings = [Finding.model_validate(finding) for finding in (test and test.findings) or ()]
    reasons = blockers(age_years, audiogram, findings, symptoms)
    permit(tx, wearer.id, allowed=not reasons)
    if reasons:
        triage.flag(tx, "self_fitting", {wearer.id: f"Could not choose a preset. {' '.join(reasons)}"})
    else:
        tx.update(wearers, wearer.id, self_fitting=_State(answers=(), clusters=clusters))
    return reasons


def _step(
    wearer: Row, comparison: int, store: ModelStore, *more: Answer
) -> tuple[_State, Comparison | Choice]:
    state = _state(wearer)
    if state.answers is None or comparison != len(state.answers) + 1:
        raise ConflictError("that is not the pair to judge now; reload the page")
    answers = (*state.answers, *more)
    clusters = Recommender(store.read(state.clusters) if state.clusters else None).clusters
    return _State(answers=answers, clusters=state.clusters), next_step(clusters, answers)


def play(tx: Transaction, wearer: Row, comparison: int, sound: Answer, store: ModelStore) -> None:
    state, pair = _step(wearer, comparison, store)
    trial = {"trial": getattr(pair, sound), "trial_until": tx.now + TRIAL_S}
    tx.update(wearers, wearer.id, self_fitting=state.model_copy(update={"playing": sound}), **trial)
    desired.change(tx, devices.c.wearer_id == wearer.id)


def prefer(tx: Transaction, wearer: Row, comparison: int, sound: Answer, store: ModelStore) -> None:
    state, step = _step(wearer, comparison, store, sound)
    if isinstance(step, Comparison):
        tx.update(wearers, wearer.id, self_fitting=state)
        return
    permit(tx, wearer.id, allowed=False)
    note = f"Preset {step.preset}, chosen in {comparison} comparisons."
    basis = {"formula": "preset", "cautions": ["The wearer chose this by ear, and no hearing test backs it."]}
    fittings.propose(tx, [fittings.Draft(wearer.id, None, "wearer", step.fitting, basis, note)])
