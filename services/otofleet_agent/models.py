"""Keeping the right denoiser running: fetching, verifying and testing a new one, and going back unaided."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress

from otofleet.dsp.scene import Scene
from otofleet.errors import InputError
from otofleet_agent.console import Unreachable
from otofleet_agent.folder import Folder
from otofleet_agent.shared_memory import Shared
from otofleet_agent.state import DeviceState
from otofleet_agent.steering import SteeringProcess

logger = logging.getLogger(__name__)

_WATCH_S = 0.1
_RESTART_S = 5
_FIRST_RETRY_S, _LAST_RETRY_S = 2, 300


class Models:
    """`fetch` gives a model's verified content. The old model steers until the new one is ready."""

    def __init__(
        self,
        state: DeviceState,
        folder: Folder,
        shared: Shared,
        *,
        fetch: Callable[[str], Awaitable[bytes]],
        on_scene: Callable[[Scene], None],
        full_scale_db_spl: float,
    ) -> None:
        self._state, self._folder, self._shared = state, folder, shared
        self._fetch, self._on_scene = fetch, on_scene
        self._full_scale_db_spl = full_scale_db_spl
        self.problem: str | None = None

    def _process(self, sha256: str | None, *, test: bool) -> SteeringProcess:
        model = self._folder.models.read(sha256) if sha256 else None
        return SteeringProcess(self._shared, model, test=test, full_scale_db_spl=self._full_scale_db_spl)

    async def steer(self) -> None:
        """Keep a process running the model that is worn."""
        running: asyncio.Task[None] | None = None
        try:
            while True:
                sha256 = self._state.saved.worn_model
                try:
                    process = self._process(sha256, test=False)
                    await self._started(process)
                    if running:
                        running.cancel()
                    running, self.problem = asyncio.create_task(process.steer(self._on_scene)), None
                    running.add_done_callback(lambda _, process=process: process.stop())  # type: ignore[misc]
                    while self._state.saved.worn_model == sha256 and not running.done():
                        await asyncio.sleep(_WATCH_S)
                    if running.done():
                        running.result()
                except InputError as error:
                    await self._go_back(sha256, error)
        finally:
            if running:
                running.cancel()

    @staticmethod
    async def _started(process: SteeringProcess) -> None:
        try:
            await process.start()
        except BaseException:
            process.stop()
            raise

    async def _go_back(self, sha256: str | None, error: InputError) -> None:
        if sha256 is None:
            self.problem = f"the shipped denoiser failed, so noise is not reduced: {error}"
            await asyncio.sleep(_RESTART_S)
        elif sha256 == self._state.saved.worn_model:
            logger.warning("going back from model %s: %s", sha256[:12], error)
            self._state.revert_model(f"model {sha256[:12]} failed in use: {error}")

    async def install(self) -> None:
        """Accept or refuse each model that the server wants."""
        retry_s = _FIRST_RETRY_S
        while True:
            await asyncio.sleep(_WATCH_S)
            if not self._state.saved.model_is_due:
                continue
            sha256, reason = self._state.saved.wanted_model, None
            try:
                if sha256:
                    await self._try_out(sha256)
            except (Unreachable, OSError) as error:
                logger.warning("cannot install the new model yet: %s", error)
                with suppress(TimeoutError):
                    async with asyncio.timeout(retry_s):
                        while sha256 == self._state.saved.wanted_model:
                            await asyncio.sleep(_WATCH_S)
                retry_s = min(2 * retry_s, _LAST_RETRY_S)
                continue
            except InputError as error:
                reason = f"model {str(sha256)[:12]} was refused: {error}"
            retry_s = _FIRST_RETRY_S
            if sha256 == self._state.saved.wanted_model:  # else the server has changed its mind meanwhile
                if reason:
                    self._state.refuse_model(reason)
                else:
                    self._state.accept_model()
            with suppress(OSError):
                self._folder.keep_models(self._state.saved.model, self._state.saved.previous_model)

    async def _try_out(self, sha256: str) -> None:
        """A rollback finds its model still here, and needs no download."""
        try:
            self._folder.models.read(sha256)
        except InputError:
            await asyncio.to_thread(self._folder.models.add, await self._fetch(sha256))
        trial = self._process(sha256, test=True)
        await self._started(trial)
        trial.stop()
