"""The running device. This process keeps the state and the network, and watches over sound and steering."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import closing

import numpy as np

from otofleet.audiology.audiogram import SIDES
from otofleet.dsp.melphase import SAMPLE_RATE_HZ
from otofleet.dsp.scene import Scene
from otofleet.errors import OtofleetError
from otofleet.hearing_aid.ear_settings import ASSUMED_FULL_SCALE_DB_SPL, Controls, ear_settings
from otofleet.hearing_aid.steering import ProgramChooser
from otofleet.hearing_aid.testbox import refusal
from otofleet.messages.device import Consent
from otofleet_agent import control
from otofleet_agent.console import Unreachable, open_session
from otofleet_agent.control import Command, Sound, Status
from otofleet_agent.folder import Calibration, Folder
from otofleet_agent.models import Models
from otofleet_agent.shared_memory import PROCESSES, Shared
from otofleet_agent.sharing import RETURNED_DELAY_MS, Microphone
from otofleet_agent.sound import Recording, run_sound
from otofleet_agent.state import DeviceState, Saved
from otofleet_agent.uplink import Uplink
from otofleet_agent.usage import UsageMeter

logger = logging.getLogger(__name__)

_WATCH_S = 0.1
_RESTART_S = 5
_HUNG_S, _STARTING_S = 5, 300  # the first start after an installation compiles the path


async def _despite_errors(job: Callable[[], Awaitable[None]]) -> None:
    """A fault in the code beside the sound is no reason for the wearer to stop hearing."""
    while True:
        try:
            await job()
        except Exception:
            logger.exception("%s failed and starts again", job.__name__)
        await asyncio.sleep(_RESTART_S)


class Agent:
    """Sound comes from the calibration's card, or from `recording`. The caller holds the folder's lock."""

    def __init__(self, folder: Folder, calibration: Calibration, recording: Recording | None = None) -> None:
        self._folder, self._calibration, self._recording = folder, calibration, recording
        self._ears = [calibration.left, calibration.right]
        self._identity = folder.read_identity()
        self._paired = asyncio.Event()
        self._uplink: Uplink | None = None
        self._unsaved: str | None = None
        self._chooser = ProgramChooser()
        self.shared = Shared(right_leads=calibration.left is None and calibration.right is not None)
        self.state = DeviceState(folder.read_saved(), check=refusal, on_change=self._changed)
        self._consent = self.state.saved.consent
        if leading_ear := calibration.left or calibration.right:
            self.state.full_scale_db_spl = leading_ear.microphone_full_scale_db_spl
        self._microphone = Microphone(self.shared.leading_ear_first)
        self._own_meter, self._shared_meter = (UsageMeter(self.shared.exchange, self._ears) for _ in range(2))
        self._models = Models(
            self.state,
            folder,
            self.shared,
            fetch=self._fetch_model,
            on_scene=self._heard,
            full_scale_db_spl=self.state.full_scale_db_spl or ASSUMED_FULL_SCALE_DB_SPL,
        )
        self._retune()

    async def run(self) -> None:
        """Until cancelled, or until the recording ends."""
        with closing(await control.serve(self._folder, self.obey)):
            jobs = (self._models.steer, self._models.install, self._connect, self._observe)
            beside = [asyncio.create_task(_despite_errors(job)) for job in jobs]
            try:
                await self._make_sound()
            finally:
                for task in beside:
                    task.cancel()
                await asyncio.wait(beside)

    def obey(self, command: Command) -> Status:
        control.carry_out(command, self.state, self._folder)
        if command.identity:
            self._identity = command.identity
            self._paired.set()
        return self.status()

    def status(self) -> Status:
        vitals, link = self.shared.vitals, self._uplink.link if self._uplink else None
        own = {"usage": self._own_meter.usage, "scene": self.state.scene, "program": self.state.program}
        return Status(
            device=self.state.reported().model_copy(update=own),
            device_id=self._identity.pairing.device_id if self._identity else None,
            calibrated=any(self._ears),
            denoiser_bypassed=self.state.saved.bypass_denoiser,
            connected=bool(link and link.admitted.is_set()),
            connection_problem=link.problem if link else None,
            audio_is_leaving=bool(link and link.streaming and self.shared.count),
            sound=Sound(
                sample_rate_hz=vitals.sample_rate_hz,
                block_samples=vitals.block_samples,
                seconds=self.shared.count / SAMPLE_RATE_HZ,
                dropouts=vitals.dropouts,
                mean_callback_ms=round(1000 * vitals.total_callback_s / max(vitals.callbacks, 1), 3),
                worst_callback_ms=round(1000 * vitals.worst_callback_s, 3),
                real_time_priority=vitals.real_time,
                clock_drift_ppm=round(vitals.drift_ppm),
                playing_returned=self.shared.exchange["playing_returned"].any(),
            ),
        )

    def _changed(self, saved: Saved) -> None:
        """The ear comes first and the disk last, because only the disk can be slow or full."""
        self._retune()
        if saved.consent != self._consent:
            self._read_meters()
            self._consent, self.state.scene = saved.consent, None
            self._microphone.consent_changed()
        if self._uplink:
            self._uplink.state_changed()
        self._save()

    def _save(self) -> None:
        try:
            self._folder.write_saved(self.state.saved)
            self._unsaved = None
        except OSError as error:
            self._unsaved = f"settings cannot be saved ({error.strerror}), so a restart would lose them"

    def _retune(self) -> None:
        saved = self.state.saved
        returns = saved.play_returned and saved.consent >= Consent.STREAMING and not saved.bypass_denoiser
        controls = Controls(
            program=self.state.program,
            volume_db=saved.volume_db,
            muted=saved.muted,
            denoise=not saved.bypass_denoiser,
            returned_delay_ms=RETURNED_DELAY_MS * returns,
        )
        self.shared.settings[:] = np.concatenate(
            [
                ear_settings(saved.worn_preset.fitting, side, ear, controls)
                for side, ear in zip(SIDES, self._ears, strict=True)
            ]
        )

    def _heard(self, scene: Scene) -> None:
        if self.state.full_scale_db_spl is None:
            return
        self.state.scene, before = scene, self.state.program
        self.state.scene_program = self._chooser.hear(scene)
        if self.state.program != before:
            self._retune()
        if self._uplink:
            self._uplink.upload(self._microphone.noise_clip(scene, self._consent), training=True)

    async def _fetch_model(self, sha256: str) -> bytes:
        if self._uplink is None:
            raise Unreachable("the device is not paired")
        return await self._uplink.console.fetch_model(sha256)

    async def _connect(self) -> None:
        """Keep the uplink running, and start it afresh after each pairing."""
        while True:
            self._paired.clear()
            if self._identity is None:
                await self._paired.wait()
                continue
            async with open_session(self._identity.authority) as session, asyncio.TaskGroup() as tasks:
                self._uplink = Uplink(session, self._identity, self.state, self._microphone)
                running = tasks.create_task(self._uplink.run())
                await self._paired.wait()
                running.cancel()

    def _read_meters(self) -> None:
        dropouts, muted = self.shared.vitals.dropouts, self.state.saved.muted
        self._own_meter.read(dropouts, muted=muted)
        self.state.usage = self._shared_meter.read(
            dropouts, muted=muted, counts=self._consent >= Consent.STATISTICS
        )

    async def _observe(self) -> None:
        while True:
            self._read_meters()
            if self._unsaved:
                self._save()
            if (fault := self._fault()) != self.state.fault:
                self.state.fault = fault
                logger.warning("%s", fault or "the fault has cleared")
                if self._uplink:
                    self._uplink.link.report()
            await asyncio.sleep(1)

    def _fault(self) -> str | None:
        fitting = self.state.saved.worn_preset.fitting
        remedy = "Give --full-scale-db-spl" if self._recording else "Run: otofleet agent calibrate"
        faults = [self.shared.vitals.problem.decode(errors="ignore")]
        faults += [
            f"the {side} microphone gives only silence. Check its cable and the mixer"
            for number, side in enumerate(SIDES)
            if number in self._own_meter.dead_ears and (fitting is None or getattr(fitting, side))
        ]
        faults += [
            f"the {side} ear is not calibrated, so it gets no gain. {remedy}"
            for side, ear in zip(SIDES, self._ears, strict=True)
            if ear is None and (not any(self._ears) or getattr(fitting, side, None))
        ]
        return next((fault for fault in (*faults, self._unsaved, self._models.problem) if fault), None)

    async def _make_sound(self) -> None:
        """Restart the sound process if it dies or hangs, which a driver can make it do."""
        vitals, source = self.shared.vitals, self._recording or self._calibration.card
        while True:
            vitals.stopping = False
            process = PROCESSES.Process(
                target=run_sound,
                args=(self.shared, source, self._calibration.round_trip_ms),
                name="sound",
                daemon=True,
            )
            try:
                await asyncio.to_thread(process.start)
                heartbeats, deadline_s = vitals.heartbeats, time.monotonic() + _STARTING_S
                while process.is_alive() and time.monotonic() < deadline_s:
                    await asyncio.sleep(_WATCH_S)
                    if vitals.heartbeats != heartbeats:
                        heartbeats, deadline_s = vitals.heartbeats, time.monotonic() + _HUNG_S
            finally:
                vitals.stopping = True
                if process.pid is not None:
                    process.join(2)
                    process.kill()
                    process.join()
            if self._recording and process.exitcode:
                raise OtofleetError("the sound process failed before the recording ended")
            if self._recording:
                return
            vitals.dropouts += 1
            vitals.complain("the sound stopped and is being restarted")
            await asyncio.sleep(1)
