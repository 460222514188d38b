"""The live streams of one denoiser worker: their state, their order and their scenes."""

import numpy as np

from otofleet.audio_stage import CHUNKS, age_ms
from otofleet.denoising.network import Network
from otofleet.denoising.streams import DEFAULT_MAX_ATTENUATION_DB, denoise_step, initial_state
from otofleet.dsp.levels import float_to_pcm
from otofleet.dsp.melphase import HOP_SAMPLES
from otofleet.dsp.scene import SCENE_FRAMES, SCENE_SUMS, Scene, describe_scene, scene_sums
from otofleet.messages.batches import CHUNK_FRAMES, CLEAN, Batch, Table
from otofleet_denoiser.shadow import ShadowTrial
from otofleet_denoiser.slots import Slots

_REPEATED = CHUNKS.labels("denoiser", "duplicate")


def _row(network: Network) -> np.dtype[np.void]:
    return np.dtype(
        [
            ("state", "f4", initial_state(network, 1).shape[1:]),
            ("scene_sums", "f4", (SCENE_SUMS,)),
            ("scene_frames", "i8"),
            ("next_sequence", "i8"),
        ]
    )


class LiveStreams:
    def __init__(self, network: Network) -> None:
        self.bypass = False
        self.shadow: ShadowTrial | None = None
        self.slots = Slots(_row(network))
        self.network = network
        self._scenes: dict[int, Scene] = {}

    def swap(self, network: Network) -> None:
        """Change the model between two chunks. The overlap of the last frame carries over, so nothing clicks."""
        table = np.zeros(len(self.slots.table), _row(network))
        table["next_sequence"] = self.slots.table["next_sequence"]
        table["state"][:, :HOP_SAMPLES] = self.slots.table["state"][:, :HOP_SAMPLES]
        self.slots.table, self.network = table, network

    def take_scenes(self) -> dict[int, Scene]:
        """The scenes completed since the last call, by device."""
        scenes, self._scenes = self._scenes, {}
        return scenes

    def denoise(self, batch: Batch) -> Batch:
        """One model call serves every stream's first chunk, the next every second chunk, and so on."""
        slots = np.array(self.slots.find(batch.headers["session_id"].tolist()))
        clean = np.empty(len(slots), CLEAN.row)
        done = np.zeros(len(slots), bool)
        waiting, headers = np.arange(len(slots)), batch.headers.copy()
        while len(waiting):
            _, firsts = np.unique(slots[waiting], return_index=True)
            turn, waiting = waiting[firsts], np.delete(waiting, firsts)
            skipped = headers["sequence"][turn] - self.slots.table["next_sequence"][slots[turn]]
            headers["restarted"][turn] = skipped > 0
            turn = turn[skipped >= 0]
            if len(turn):
                mel_power, spectrum = batch.rows["mel"][turn], batch.rows["spectrum"][turn]
                clean[turn] = self._step(slots[turn], headers[turn], mel_power, spectrum)
                done[turn] = True
        _REPEATED.inc(len(done) - int(done.sum()))
        headers = headers[done]
        headers["denoised_ms"] = age_ms(headers)
        return Batch(CLEAN, headers, clean[done])

    def _step(self, slots: Table, headers: Table, mel_power: Table, spectrum: Table) -> Table:
        table = self.slots.table
        state = table["state"][slots]
        # After a gap the overlap belongs to another moment. What the network knows of the noise still holds.
        state[headers["restarted"] > 0, :HOP_SAMPLES] = 0
        bound_db = 0 if self.bypass else DEFAULT_MAX_ATTENUATION_DB
        samples, gains, table["state"][slots] = denoise_step(
            self.network, mel_power, spectrum, state, bound_db
        )
        table["next_sequence"][slots] = headers["sequence"].astype(np.int64) + 1

        by_frame = mel_power.transpose(1, 0, 2)
        if (trial := self.shadow) is not None:  # another thread may end it at any time
            trial.observe(headers["session_id"], by_frame, gains)
        table["scene_sums"][slots] += scene_sums(by_frame, gains)
        table["scene_frames"][slots] += CHUNK_FRAMES
        for index in np.flatnonzero(table["scene_frames"][slots] >= SCENE_FRAMES):
            self._finish_scene(table[slots[index]], headers[index])
        return float_to_pcm(samples)

    def _finish_scene(self, row: np.void, header: np.void) -> None:
        if header["full_scale_db_spl"] > 0 and np.isfinite(row["scene_sums"]).all():
            self._scenes[int(header["device_id"])] = describe_scene(
                row["scene_sums"], int(row["scene_frames"]), float(header["full_scale_db_spl"])
            )
        row["scene_sums"], row["scene_frames"] = 0, 0
