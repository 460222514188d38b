"""Denoises the encoder's output, reports scenes, and follows the console's choice of models."""

import asyncio
import logging
from itertools import count

from prometheus_client import Gauge

from otofleet.audio_stage import AudioStage
from otofleet.bus import topics
from otofleet.denoising.network import Network
from otofleet.errors import InputError
from otofleet.messages.batches import MELPHASE
from otofleet.messages.clinical import Scenes
from otofleet.messages.models import ActiveModels, ShadowReport
from otofleet.service import Context, in_groups
from otofleet_denoiser.shadow import ShadowTrial
from otofleet_denoiser.streams import LiveStreams

_REPORT_INTERVAL_S = 0.5
_REPORTS_UNTIL_IDLE = 30
_SCENES_PER_RECORD = 1000

_log = logging.getLogger(__name__)
_STREAMS = Gauge("otofleet_denoiser_streams", "Streams whose state this worker holds")


class _Service:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._streams = LiveStreams(Network())
        self._wanted = ActiveModels()
        self._told = asyncio.Event()
        AudioStage(context, topics.AUDIO_MELPHASE, MELPHASE, self._streams.denoise, topics.AUDIO_CLEAN)
        context.handle(topics.ACTIVE_MODELS, self._want, every_worker=True, in_thread=False)
        context.loops += [self._report, self._load_models]

    def _want(self, messages: list[ActiveModels]) -> None:
        self._wanted = messages[-1]
        self._streams.bypass = self._wanted.bypass_denoiser
        self._told.set()

    async def _load(self, sha256: str | None) -> Network:
        store = self._context.settings.model_store
        return await asyncio.to_thread(lambda: Network(None if sha256 is None else store.read(sha256)))

    async def _load_models(self) -> None:
        """A model that fails to load is tried again at the console's next message, and the old one stays."""
        active = shadow = None
        while await self._told.wait():
            self._told.clear()
            wanted = self._wanted
            try:
                if wanted.denoiser != active:
                    self._streams.swap(await self._load(wanted.denoiser))
                    active = wanted.denoiser
            except InputError as error:
                _log.error("keeping the current denoiser: %s", error)
            if wanted.shadow_denoiser != shadow:
                self._streams.shadow = shadow = None
                if wanted.shadow_denoiser is not None and await self._start_trial(wanted.shadow_denoiser):
                    shadow = wanted.shadow_denoiser

    async def _start_trial(self, sha256: str) -> bool:
        try:
            self._streams.shadow = ShadowTrial(sha256, await self._load(sha256))
        except InputError as error:
            failure = ShadowReport(
                model=sha256,
                audio_seconds=0,
                invalid_chunks=0,
                level_change_db=0,
                cpu_seconds=0,
                problem=str(error),
            )
            self._context.send(topics.SHADOW_REPORTS, failure)
        return self._streams.shadow is not None

    async def _report(self) -> None:
        for turn in count(1):
            await asyncio.sleep(_REPORT_INTERVAL_S)
            for scenes in in_groups(list(self._streams.take_scenes().items()), _SCENES_PER_RECORD):
                self._context.send(topics.SCENES, Scenes(scenes=dict(scenes)))
            if self._streams.shadow is not None and (report := self._streams.shadow.report()).audio_seconds:
                self._context.send(topics.SHADOW_REPORTS, report)
            if turn % _REPORTS_UNTIL_IDLE == 0:
                self._streams.slots.forget_idle()
            _STREAMS.set(len(self._streams.slots))


def build(context: Context) -> None:
    _Service(context)
    context.ready.set()
