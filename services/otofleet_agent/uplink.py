"""Everything that a paired device does over the network."""

import asyncio
import logging

import aiohttp

from otofleet.arrays import Pcm
from otofleet.errors import InputError
from otofleet.hearing_aid.testbox import refusal
from otofleet.messages.device import Consent, Desired
from otofleet_agent.console import Console, Unreachable
from otofleet_agent.folder import Identity
from otofleet_agent.link import Link
from otofleet_agent.sharing import Microphone
from otofleet_agent.state import DeviceState

logger = logging.getLogger(__name__)

_PUMP_S, _IDLE_PUMP_S = 0.01, 0.1


class Uplink:
    def __init__(
        self, session: aiohttp.ClientSession, identity: Identity, state: DeviceState, microphone: Microphone
    ) -> None:
        self._state, self._microphone = state, microphone
        self._uploads: dict[asyncio.Task[None], Consent] = {}
        self.console = Console(session, identity)
        self.link = Link(
            session,
            identity.pairing,
            reported=state.reported,
            on_desired=self._follow,
            on_frame=self._take_frame,
        )

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self.link.run())
                tasks.create_task(self._stream())
        finally:
            for upload in self._uploads:
                upload.cancel()

    def state_changed(self) -> None:
        self.link.report()
        for upload, needed in self._uploads.items():
            if self._state.saved.consent < needed:
                upload.cancel()

    def upload(self, clip: Pcm | None, *, training: bool) -> None:
        async def send(pcm: Pcm) -> None:
            try:
                await self.console.send_clip(pcm, training=training)
            except Unreachable as error:
                logger.warning("a clip was not delivered, and is not kept: %s", error)

        if clip is not None:
            upload = asyncio.create_task(send(clip))
            self._uploads[upload] = Consent.TRAINING if training else Consent.CLIPS
            upload.add_done_callback(self._uploads.pop)

    async def _follow(self, desired: Desired) -> None:
        if desired.fitting and self._state.is_news(desired):
            await asyncio.to_thread(refusal, desired.fitting)  # it remembers, so `apply` holds nothing up
        if self._state.apply(desired):
            self.upload(self._microphone.clip(), training=False)

    def _take_frame(self, frame: bytes) -> None:
        try:
            self._microphone.take_returned(frame)
        except InputError as error:
            logger.warning("a frame from the gateway was dropped: %s", error)

    async def _stream(self) -> None:
        while True:
            await asyncio.sleep(_PUMP_S if self.link.streaming else _IDLE_PUMP_S)
            for frame in self._microphone.new_frames(self._state.saved.consent):
                await self.link.send_audio(frame)
