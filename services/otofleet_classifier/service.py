"""Audiograms in, findings out."""

from otofleet.active_model import ActiveModel
from otofleet.bus import topics
from otofleet.classifying import Classifier
from otofleet.messages.clinical import Assessment, Findings
from otofleet.service import Context, Outgoing


def build(context: Context) -> None:
    classifier = ActiveModel(context, lambda models: models.classifier, Classifier)

    def assess(assessments: list[Assessment]) -> list[Outgoing]:
        results = classifier.current.classify(
            [a.audiogram for a in assessments], [a.previous for a in assessments]
        )
        return [
            (topics.FINDINGS, Findings(assessment=assessment, findings=findings))
            for assessment, findings in zip(assessments, results, strict=True)
        ]

    context.handle(topics.AUDIOGRAMS, assess)
    context.ready.set()
