"""A simulated device: the agent's own link and state rules, with a tape for a microphone."""

import asyncio
import random
import time
from dataclasses import dataclass

import aiohttp

from otofleet.denoising.streams import LAG_SAMPLES
from otofleet.hearing_aid.testbox import refusal
from otofleet.messages.device import Consent, Desired, Pairing, Reported, Usage
from otofleet.messages.frames import CHUNK_BYTES, CHUNK_S, audio_frame, parse_frame
from otofleet_agent.link import Link
from otofleet_agent.state import DeviceState, Saved
from otofleet_loadtest.plan import Plan
from otofleet_loadtest.tally import AudioCheck, Tally


@dataclass(frozen=True)
class Surroundings:
    """What the devices of one process share."""

    plan: Plan
    session: aiohttp.ClientSession
    tapes: list[memoryview]
    tally: Tally
    check: AudioCheck


class SimulatedDevice:
    def __init__(self, number: int, pairing: Pairing, around: Surroundings, *, keep_audio: bool) -> None:
        self.number = number
        self.awaited: dict[int, float] = {}
        self.returned_pcm = bytearray() if keep_audio else None
        self._around = around
        self._tape = number % len(around.tapes)
        self._random = random.Random(f"{around.plan.seed}/{number}")
        self._booted_s = self._run_started_s = self._last_due_s = self.last_return_due_s = time.monotonic()
        self._unbroken_chunks = 0
        self._first_admissions = 0
        consent = Consent.STATISTICS if around.plan.statistics_only else Consent.STREAMING
        self.state = DeviceState(Saved(consent=consent), check=refusal)
        self.state.full_scale_db_spl = around.plan.full_scale_db_spl
        self.link = Link(
            around.session,
            pairing,
            reported=self._reported,
            on_desired=self._apply,
            on_frame=self._take_frame,
        )

    def _reported(self) -> Reported:
        self.state.usage = Usage(worn_s=round(time.monotonic() - self._booted_s))
        return self.state.reported()

    async def _apply(self, desired: Desired) -> None:
        if (
            desired.fitting is not None
        ):  # the test box remembers its verdict, so `apply` will not hold up the loop
            await asyncio.to_thread(refusal, desired.fitting)
        self.state.apply(desired)
        if self.state.saved.model_is_due:
            self.state.accept_model()

    async def stream(self, run_started_s: float) -> None:
        """Send each chunk when its last sample would have been recorded, whatever has or has not come back."""
        plan, tally, draw = self._around.plan, self._around.tally, self._random.random
        tape = self._around.tapes[self._tape][2 * LAG_SAMPLES :]
        start_s, stop_s = plan.window_s(self.number)
        chunks = min(plan.chunks, round((stop_s - start_s) / CHUNK_S))
        period_s = CHUNK_S * (1 + plan.drift_ppm * 1e-6 * (2 * draw() - 1))
        self._run_started_s, self._first_admissions = run_started_s, self.link.admissions
        self.last_return_due_s = due_s = first_due_s = run_started_s + start_s + CHUNK_S * draw()
        for chunk in range(chunks):
            due_s = first_due_s + chunk * period_s
            send_s = due_s + plan.jitter_ms / 1000 * draw()
            withheld, repeated = draw() < plan.loss, draw() < plan.duplicates
            await asyncio.sleep(send_s - time.monotonic())
            if withheld:
                tally.events["withheld"] += 1
                continue
            tally.lateness.add(1000 * (time.monotonic() - send_s))
            frame = audio_frame(chunk, tape[chunk * CHUNK_BYTES : (chunk + 1) * CHUNK_BYTES])
            self.awaited[chunk] = due_s
            if await self.link.send_audio(frame):
                tally.sent[int(due_s - run_started_s)] += 1
                if repeated:
                    await self.link.send_audio(frame)
            else:
                self.awaited.pop(chunk, None)
                tally.events["unsent"] += 1
        self._last_due_s = due_s

    def close_books(self) -> None:
        """Call once no more returns are awaited."""
        self._note_silence(self._last_due_s)

    def _note_silence(self, due_s: float) -> None:
        tally = self._around.tally
        tally.longest_silence_s = max(tally.longest_silence_s, due_s - self.last_return_due_s - CHUNK_S)
        self.last_return_due_s = due_s

    def _take_frame(self, frame: bytes) -> None:
        tally = self._around.tally
        chunk, pcm = parse_frame(frame)
        due_s = self.awaited.pop(chunk, None)
        if due_s is None:
            tally.events["repeated"] += 1
            return
        second = int(due_s - self._run_started_s)
        if not pcm:
            tally.shed[second] += 1
            return
        tally.latencies[second].add(1000 * (time.monotonic() - due_s))
        tally.events["returned"] += 1
        self._note_silence(due_s)
        unbroken = chunk == self._unbroken_chunks and self.link.admissions == self._first_admissions
        if unbroken:
            self._unbroken_chunks += 1
            if self.returned_pcm is not None:
                self.returned_pcm += pcm
        self._around.check.add(self._tape, chunk, unbroken, pcm)
