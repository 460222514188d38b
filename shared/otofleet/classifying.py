"""Findings for audiograms. The written criteria decide wherever they can, and the network elsewhere."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from otofleet.arrays import Floats
from otofleet.audiology.audiogram import Audiogram
from otofleet.audiology.criteria import (
    NORMAL,
    NORMAL_BELOW_DB_HL,
    TYPES,
    UNDETERMINED,
    Criteria,
    loss_types,
)
from otofleet.audiology.curves import FOUR, Curves, Ears, Indices, Mask
from otofleet.audiology.description import GRADES, SHAPES, grades, shapes
from otofleet.audiology.features import FEATURES, OCTAVES, network_features
from otofleet.audiology.findings import Finding
from otofleet.audiology.flags import FLAG_TEXT, REFERRAL_FLAGS, ear_flags, flag_names
from otofleet.errors import InputError
from otofleet.inference import open_session
from otofleet.model_store import shipped_model

_EARS_PER_CALL = 512
_SURE = 0.9
_REASONS = {
    "normal": "which is within the normal range",
    "conductive": "with normal bone conduction and an air-bone gap, which points to the outer or middle ear",
    "sensorineural": "with no air-bone gap that counts, which points to the inner ear or the nerve",
    "mixed": "with impaired bone conduction and an air-bone gap, which points to the middle and inner ear",
    "no bone": "but without bone conduction the type of loss cannot be told",
    "unproven": "but the ear cannot be called normal until it responds at 500, 1000, 2000 and 4000 Hz",
    "no class": "with normal bone conduction and no air-bone gap, for which the paper has no class",
}


class Classifier:
    def __init__(self, model: bytes | None = None) -> None:
        """Load the content of an ONNX file from `otofleet train classifier`, or else the shipped model."""
        content = shipped_model("classifier.onnx") if model is None else model
        try:
            self._session = open_session(content)
            trial = self._run(np.zeros((2, len(OCTAVES), len(FEATURES)), np.float32))
        except Exception as error:  # ONNX Runtime's exceptions have no base class of their own
            raise InputError("not a classifier model from `otofleet train classifier`") from error
        if trial.shape != (2, UNDETERMINED) or not np.allclose(trial.sum(axis=1), 1, atol=1e-3):
            raise InputError("the classifier model does not give the probabilities of four types")

    def probabilities(self, curves: Curves, *, noisy: bool) -> Floats:
        """The network alone: (ears, 4), in the order of `TYPES`."""
        features = network_features(curves, noisy)
        parts = [
            self._run(features[at : at + _EARS_PER_CALL]) for at in range(0, len(features), _EARS_PER_CALL)
        ]
        return np.concatenate([np.empty((0, UNDETERMINED), np.float32), *parts])

    def types(self, curves: Curves, criteria: Criteria = "default") -> tuple[Indices, Mask]:
        """Indices into `TYPES`, and where the network is sure of another than the criteria give.

        Only four answered air thresholds that average under 20 dB HL are normal, whatever the network says.
        """
        air, bone = curves.air[:, FOUR], curves.bone[:, FOUR]
        types = loss_types(curves.full_air[:, FOUR], bone, criteria)
        complete = ~np.isnan(air + bone).any(axis=1)
        impaired = curves.average_db_hl >= NORMAL_BELOW_DB_HL
        asked = impaired & ~np.isnan(curves.bone).all(axis=1)
        opinion = np.zeros((len(curves), UNDETERMINED), np.float32)
        opinion[asked] = self.probabilities(curves[asked], noisy=False)
        likeliest_loss = opinion[:, 1:].argmax(axis=1) + 1
        disagrees = complete & (opinion[:, 1:].max(axis=1) > _SURE) & (likeliest_loss != types)
        types = np.where(asked & ~complete, likeliest_loss, types)
        unproven = (np.isnan(air) | curves.air_no_response[:, FOUR]).any(axis=1)
        types[(types == NORMAL) & unproven] = UNDETERMINED
        return types, disagrees & (criteria == "default")

    def describe(
        self, ears: Ears, previous: Sequence[Audiogram | None] | None = None, criteria: Criteria = "default"
    ) -> list[dict[str, Any]]:
        """The fields of a `Finding` for each ear."""
        curves = ears.curves
        types, disagrees = self.types(curves, criteria)
        decided = np.flatnonzero(types != UNDETERMINED)
        confidence = np.zeros(len(curves))
        confidence[decided] = self.probabilities(curves[decided], noisy=True)[
            np.arange(len(decided)), types[decided]
        ]
        average_db_hl = curves.average_db_hl
        causes = np.select(
            [
                types != UNDETERMINED,
                average_db_hl < NORMAL_BELOW_DB_HL,
                ~np.isnan(curves.bone[:, FOUR]).any(axis=1),
            ],
            [np.array(TYPES)[types], "unproven", "no class"],
            "no bone",
        )
        rows = zip(
            ears.sides,
            types.tolist(),
            causes.tolist(),
            grades(curves).tolist(),
            shapes(curves).tolist(),
            confidence.round(3).tolist(),
            flag_names(ear_flags(ears, previous) | {"network_disagrees": disagrees}),
            average_db_hl.round(2).tolist(),
            np.where(ears.other >= 0, (average_db_hl - average_db_hl[ears.other]).round(2), np.nan).tolist(),
            (
                np.isnan(curves.air + curves.bone)[:, FOUR].any(axis=1) & (types % UNDETERMINED != NORMAL)
            ).tolist(),
            strict=True,
        )
        return [
            {
                "ear": side,
                "type": TYPES[kind],
                "grade": "undetermined" if cause == "unproven" else GRADES[grade],
                "shape": SHAPES[shape],
                "confidence": sureness,
                "flags": flags,
                "needs_referral": not REFERRAL_FLAGS.isdisjoint(flags),
                "reason": _reason(average, cause, estimated, flags),
                "average_db_hl": average,
                "asymmetry_db": asymmetry if asymmetry == asymmetry else None,
            }
            for side, kind, cause, grade, shape, sureness, flags, average, asymmetry, estimated in rows
        ]

    def classify(
        self,
        audiograms: Sequence[Audiogram],
        previous: Sequence[Audiogram | None] | None = None,
        criteria: Criteria = "default",
    ) -> list[tuple[Finding, ...]]:
        """The findings of each audiogram, left ear first. `previous` has each one's last test, if any."""
        ears = Ears.of(audiograms)
        findings: list[tuple[Finding, ...]] = [()] * len(audiograms)
        for owner, fields in zip(ears.owner, self.describe(ears, previous, criteria), strict=True):
            findings[owner] += (Finding(**fields),)
        return findings

    def _run(self, features: Floats) -> Floats:
        probabilities: Floats = self._session.run(None, {"features": features})[0]
        return probabilities


def _reason(average_db_hl: float, cause: str, estimated: bool, flags: tuple[str, ...]) -> str:
    sentences = [f"air conduction averages {average_db_hl:g} dB HL, {_REASONS[cause]}"]
    if estimated:
        sentences.append("some thresholds were not tested, so the type is the network's estimate")
    sentences += [FLAG_TEXT[flag] for flag in flags]
    return " ".join(f"{sentence[0].upper()}{sentence[1:]}." for sentence in sentences)
