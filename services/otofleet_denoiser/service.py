"""Denoises the encoder's output, reports scenes, and follows the console's choice of models."""

import asyncio
from collections.abc import Iterator
from itertools import count

from prometheus_client import Gauge

from otofleet.active_model import ActiveModel
from otofleet.audio_stage import AudioStage
from otofleet.bus import topics
from otofleet.denoising.network import Network
from otofleet.errors import InputError
from otofleet.messages.batches import MELPHASE, Batch
from otofleet.messages.clinical import Scenes
from otofleet.messages.models import ActiveModels
from otofleet.service import Context, Outgoing, in_groups
from otofleet_denoiser.shadow import ShadowTrial, failed_trial
from otofleet_denoiser.streams import LiveStreams

_REPORT_INTERVAL_S = 0.5
_REPORTS_UNTIL_IDLE = 30
_SCENES_PER_RECORD = 1000

_STREAMS = Gauge("otofleet_denoiser_streams", "Streams whose state this worker holds")


class _Service:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._model = ActiveModel(context, lambda models: models.denoiser, Network)
        self._streams = LiveStreams(self._model.current)
        AudioStage(context, topics.AUDIO_MELPHASE, MELPHASE, self._denoise, topics.AUDIO_CLEAN)
        context.handle(topics.ACTIVE_MODELS, self._follow, every_worker=True)
        context.loops.append(self._report)

    def _denoise(self, batch: Batch) -> Batch:
        """Models load in other threads, and take effect here, between two batches."""
        if (network := self._model.current) is not self._streams.network:
            self._streams.swap(network)
        return self._streams.denoise(batch)

    def _follow(self, messages: list[ActiveModels]) -> Iterator[Outgoing]:
        streams = self._streams
        streams.bypass, sha256 = messages[-1].bypass_denoiser, messages[-1].shadow_denoiser
        if streams.shadow is not None and streams.shadow.sha256 != sha256:
            streams.shadow = None
        if streams.shadow is None and sha256 is not None:
            try:
                streams.shadow = ShadowTrial(sha256, Network(self._context.settings.model_store.read(sha256)))
            except InputError as error:
                yield topics.SHADOW_REPORTS, failed_trial(sha256, str(error))

    async def _report(self) -> None:
        for turn in count(1):
            await asyncio.sleep(_REPORT_INTERVAL_S)
            for scenes in in_groups(list(self._streams.take_scenes().items()), _SCENES_PER_RECORD):
                self._context.send(topics.SCENES, Scenes(scenes=dict(scenes)))
            if (trial := self._streams.shadow) is not None and (report := trial.report()).audio_seconds:
                self._context.send(topics.SHADOW_REPORTS, report)
            if turn % _REPORTS_UNTIL_IDLE == 0:
                self._streams.slots.forget_idle()
            _STREAMS.set(len(self._streams.slots))


def build(context: Context) -> None:
    _Service(context)
    context.ready.set()
