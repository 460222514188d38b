"""Fittings for audiograms: each ear's own prescription, its cluster, and what a clinician must look at."""

from collections.abc import Sequence
from dataclasses import replace

from pydantic import ValidationError

from otofleet.audiology.audiogram import Audiogram
from otofleet.audiology.cautions import age_cautions, ear_cautions
from otofleet.audiology.clusters import NO_MATCH_BEYOND_DB, Clusters
from otofleet.audiology.curves import Ears
from otofleet.audiology.findings import Finding
from otofleet.audiology.fitting import EarMatch, Recommendation
from otofleet.audiology.flags import ear_flags, flag_names
from otofleet.audiology.prescription import (
    DEFAULT_FORMULA,
    Prescriptions,
    fitting_of,
    formula_named,
    prescribe_ears,
)
from otofleet.errors import InputError
from otofleet.model_store import shipped_model
from otofleet.values import first_problem


class Recommender:
    def __init__(self, model: bytes | None = None) -> None:
        """Load the content of a file from `otofleet train clusters`, or else the shipped model."""
        content = shipped_model("clusters.json") if model is None else model
        try:
            self.clusters = Clusters.model_validate_json(content)
        except ValidationError as error:
            raise InputError(f"not a model from `otofleet train clusters`: {first_problem(error)}") from None

    def fit(
        self, ears: Ears, formula: str | None = None, gap_confirmed: bool = False
    ) -> tuple[Prescriptions, list[int | None], list[float]]:
        """Each ear's prescription, its cluster if there is a good match, and its distance from the nearest.

        Clusters are classes of the default formula's gains, so only that formula takes their offsets.
        """
        default = prescribe_ears(ears, gap_confirmed=gap_confirmed)
        if formula_named(formula) == DEFAULT_FORMULA:
            prescriptions = replace(default, gain_db=self.clusters.with_offsets(default.gain_db))
        else:
            prescriptions = prescribe_ears(ears, formula, gap_confirmed=gap_confirmed)
        nearest, distance_db = self.clusters.nearest(default.gain_db)
        matches = zip(nearest.tolist(), distance_db <= NO_MATCH_BEYOND_DB, strict=True)
        return (
            prescriptions,
            [cluster if near else None for cluster, near in matches],
            distance_db.round(1).tolist(),
        )

    def recommend(
        self,
        audiogram: Audiogram,
        findings: Sequence[Finding] = (),
        formula: str | None = None,
        gap_confirmed: bool = False,
    ) -> Recommendation:
        """`findings` bring the flags that need the last test. Without them, the audiogram's own are used."""
        ears = Ears.of([audiogram])
        prescriptions, clusters, distances_db = self.fit(ears, formula, gap_confirmed)
        matches = {
            side: EarMatch(cluster=cluster, distance_db=distance_db)
            for side, cluster, distance_db in zip(ears.sides, clusters, distances_db, strict=True)
        }
        flags = [(finding.ear, finding.flags) for finding in findings]
        flags = flags or list(zip(ears.sides, flag_names(ear_flags(ears)), strict=True))
        return Recommendation(
            fitting=fitting_of(ears, prescriptions),
            formula=formula_named(formula),
            left=matches.get("left"),
            right=matches.get("right"),
            cautions=age_cautions(audiogram.age_years) + ear_cautions(flags, gap_confirmed=gap_confirmed),
        )
