"""Findings in, proposed fittings out; scenes in, tuned programs out."""

from otofleet.active_model import ActiveModel
from otofleet.bus import topics
from otofleet.errors import InputError
from otofleet.messages.clinical import Findings, Proposal
from otofleet.recommending import Recommender
from otofleet.service import Context
from otofleet_recommender.listeners import Listeners


def build(context: Context) -> None:
    recommender = ActiveModel(context, lambda models: models.clusters, Recommender)
    context.handle(
        topics.FINDINGS,
        lambda batch: [(topics.PROPOSALS, _propose(recommender.current, found)) for found in batch],
    )
    context.handle(topics.SCENES, Listeners().hear)
    context.ready.set()


def _propose(recommender: Recommender, found: Findings) -> Proposal:
    """An assessment that cannot be fitted is answered too, or the console would repeat it for ever."""
    asked, recommendation, problem = found.assessment, None, None
    try:
        recommendation = recommender.recommend(
            asked.audiogram, found.findings, asked.formula, asked.gap_confirmed
        )
    except InputError as error:
        problem = str(error)
    return Proposal(
        audiogram_id=asked.audiogram_id,
        findings=found.findings,
        recommendation=recommendation,
        problem=problem,
    )
