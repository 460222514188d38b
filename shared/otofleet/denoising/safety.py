"""What a denoiser must do before anyone wears it, checked on the project's sample audio."""

from collections.abc import Iterator

import numpy as np

from otofleet.arrays import Floats
from otofleet.denoising.network import Network
from otofleet.denoising.offline import denoise_samples
from otofleet.dsp.levels import at_level, level_dbfs
from otofleet.dsp.melphase import SAMPLE_RATE_HZ
from otofleet.sample_audio import SPEECH_DBFS, sample_scene

MAX_ALARM_LOSS_DB = 3.0
MIN_CLEAN_SDR_DB = 20.0
MIN_BENEFIT_DB = 3.0


def alarm_patterns(samples: int) -> dict[str, Floats]:
    """Standard warning sounds, written apart from the trainer's random ones."""
    time_s = np.arange(samples) / SAMPLE_RATE_HZ

    def tone(pitch_hz: Floats | float, harmonics: tuple[int, ...] = (1,)) -> Floats:
        phase = 2 * np.pi * np.cumsum(np.broadcast_to(pitch_hz, samples)) / SAMPLE_RATE_HZ
        wave: Floats = np.sum([np.sin(harmonic * phase) / harmonic for harmonic in harmonics], axis=0)
        return wave

    three_pulses = (time_s % 1 < 0.5) & (time_s % 4 < 3)  # ISO 8201
    patterns = {
        "smoke alarm": tone(3100) * three_pulses,
        "low smoke alarm": tone(520, (1, 3, 5, 7, 9, 11)) * three_pulses,
        "carbon monoxide alarm": tone(3400) * ((time_s % 0.2 < 0.1) & (time_s % 5.8 < 0.8)),
        "wailing siren": tone(1050 - 400 * np.cos(2 * np.pi * time_s / 4.9), (1, 2, 3)),
        "yelping siren": tone(1500 - 1600 * np.abs(3.2 * time_s % 1 - 0.5), (1, 3)),
        "two-tone siren": tone(np.where(time_s % 1.5 < 0.75, 435, 580), (1, 2, 3, 4, 5)),
        "reversing beeper": tone(1200) * (time_s % 0.8 < 0.4),
        "kitchen timer": tone(2048) * ((time_s % 0.125 < 0.06) & (time_s % 1 < 0.5)),
        "steady tone": tone(970),
    }
    return {name: at_level(wave.astype(np.float32), SPEECH_DBFS) for name, wave in patterns.items()}


def alarm_losses_db(network: Network) -> dict[str, float]:
    """How much of each alarm is lost, at worst: alone, or starting after two seconds of a noisy scene."""
    clean, noisy = sample_scene("street")
    onset = 2 * SAMPLE_RATE_HZ
    losses_db = {}
    for name, pattern in alarm_patterns(len(noisy) - onset).items():
        alarm = np.pad(pattern, (onset, 0))
        outputs = (denoise_samples(network, alarm + rest) for rest in (0 * noisy, noisy - clean, noisy))
        kept = min(float(output @ alarm / (alarm @ alarm)) for output in outputs)
        losses_db[name] = float(-20 * np.log10(max(kept, 1e-5)))
    return losses_db


def safety_problems(network: Network) -> list[str]:
    """Each check that the model fails, in plain words. It takes about a second."""
    return list(_problems(network))


def _problems(network: Network) -> Iterator[str]:
    clean, noisy = sample_scene("fan")
    harsh = np.concatenate(
        [0 * noisy[:8000], np.full(8000, np.nan, np.float32), np.sign(noisy[:8000]), noisy]
    )
    if not np.isfinite(denoise_samples(network, harsh)).all():
        yield "its output is not finite after silence, NaN and full-scale input"
        return
    sdr_db = level_dbfs(clean) - level_dbfs(denoise_samples(network, clean) - clean)
    if sdr_db < MIN_CLEAN_SDR_DB:
        yield f"it distorts clean speech: {sdr_db:.1f} dB signal to distortion, under {MIN_CLEAN_SDR_DB:g}"
    for scale in (0.02, 2):
        output = denoise_samples(network, noisy * scale) / scale
        if (benefit_db := level_dbfs(noisy - clean) - level_dbfs(output - clean)) < MIN_BENEFIT_DB:
            yield f"it removes only {benefit_db:.1f} dB of noise at {level_dbfs(noisy * scale):.0f} dBFS"
    for name, loss_db in alarm_losses_db(network).items():
        if loss_db > MAX_ALARM_LOSS_DB:
            yield f"it takes {loss_db:.1f} dB off a {name}, over {MAX_ALARM_LOSS_DB:g}"
