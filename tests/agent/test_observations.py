"""What the device measures, and what sound it keeps."""

import numpy as np
import pytest

from hearing_aid.meters import CALIBRATION, path_for, play, sine
from otofleet.dsp.scene import Scene
from otofleet.hearing_aid.ear_settings import flat_fitting
from otofleet.hearing_aid.exchange import EXCHANGE, RING_SAMPLES
from otofleet.messages.device import Consent
from otofleet.messages.frames import CHUNK_SAMPLES, parse_frame
from otofleet_agent.sharing import Microphone
from otofleet_agent.sound import DriftMeter
from otofleet_agent.usage import UsageMeter


def usage_of(sound, fitting, **options):
    path = path_for(fitting)
    meter = UsageMeter(path.exchange, [CALIBRATION])
    play(path, sound)
    meter.read(3, **{"muted": False} | options)
    return meter


@pytest.mark.parametrize(("frequency_hz", "a_weighting_db"), [(250, -8.6), (1000, 0), (2000, 1.2)])
def test_dose_is_a_weighted_exposure(frequency_hz, a_weighting_db):
    """WHO-ITU H.870: 80 dBA for 40 hours is 1.6 Pa2h."""
    usage = usage_of(sine(frequency_hz, 60, 2), flat_fitting(20)).usage
    assert (usage.worn_s, usage.limiter_s, usage.dropouts) == pytest.approx((2, 0, 3), abs=1e-3)
    assert (usage.input_db_spl, usage.output_db_spl) == pytest.approx((60, 80), abs=0.15)
    assert 10 * np.log10(usage.dose_pa2h * 40 * 3600 / 2 / 1.6) == pytest.approx(a_weighting_db, abs=0.3)


def test_limiter_time_is_counted():
    assert usage_of(sine(1000, 90, 2), flat_fitting(20, 95)).usage.limiter_s == pytest.approx(2, abs=0.05)


def test_a_dead_muted_or_private_aid_is_not_counted_as_worn():
    dead = usage_of(np.zeros(96_000), flat_fitting(0))
    assert (dead.dead_ears, dead.usage.worn_s) == ([0], 0)
    for options in ({"muted": True}, {"counts": False}):
        assert usage_of(sine(1000, 60, 2), flat_fitting(0), **options).usage.worn_s == 0


class Ring:
    """Sound whose every sample holds the value that it was given when it was heard."""

    def __init__(self):
        self.exchange = np.zeros(2, EXCHANGE)
        self.microphone = Microphone(self.exchange)

    def hear(self, samples, value, consent):
        start = self.exchange["count"][0]
        self.exchange["heard"][0].put(np.arange(start, start + samples) % RING_SAMPLES, value / 32768)
        self.exchange["count"] += samples
        return self.microphone.new_frames(consent)


def test_nothing_from_before_consent_is_kept_or_sent():
    ring = Ring()
    assert ring.hear(1000, 1, Consent.STATISTICS) == []
    assert ring.microphone.clip() is None
    ring.microphone.consent_changed()
    [frame] = ring.hear(1000, 2, Consent.STREAMING)
    assert set(np.frombuffer(parse_frame(frame)[1], np.int16)) == set(ring.microphone.clip()) == {2}
    ring.microphone.consent_changed()
    assert ring.microphone.clip() is None


def test_a_clip_is_the_last_ten_seconds():
    ring = Ring()
    assert not any(ring.hear(1600, tenth, Consent.CLIPS) for tenth in range(150))
    clip = ring.microphone.clip()
    assert (len(clip), clip[0], clip[-1]) == (160_000, 50, 149)


def test_after_a_stall_old_chunks_are_left_out_and_the_gap_shows():
    ring = Ring()
    frames = ring.hear(CHUNK_SAMPLES, 1, Consent.STREAMING) + ring.hear(
        99 * CHUNK_SAMPLES, 1, Consent.STREAMING
    )
    assert [parse_frame(frame)[0] for frame in frames] == [0, *range(92, 100)]


@pytest.mark.parametrize(
    ("speech_db_spl", "consent", "clips"),
    [(40, Consent.TRAINING, 1), (60, Consent.TRAINING, 0), (40, Consent.STREAMING, 0)],
)
def test_only_consented_noise_without_speech_is_given_for_training(speech_db_spl, consent, clips):
    ring, given = Ring(), []
    scene = Scene(seconds=2, speech_db_spl=speech_db_spl, noise_db_spl=65, noise_octaves_db_spl=[55] * 7)
    for _ in range(30):
        for _ in range(10):
            ring.hear(3200, 1, consent)
        given.append(ring.microphone.noise_clip(scene, consent))
    assert sum(clip is not None for clip in given) == clips


@pytest.mark.parametrize("drift_ppm", [200, -200])
def test_an_hour_of_clock_drift_is_reported_and_builds_no_backlog(drift_ppm):
    ring, meter, sent = Ring(), DriftMeter(64 / 48_000), 0
    for now_s in np.arange(0, 3600, 0.25):
        card_s = now_s * (1 + drift_ppm / 1e6)
        ring.exchange["count"] = int(card_s * 16_000)
        sent += len(ring.microphone.new_frames(Consent.STREAMING))
        measured_ppm = meter.drift_ppm(now_s, int(card_s * 750), 0)
    assert sent == ring.exchange["count"][0] // CHUNK_SAMPLES
    assert measured_ppm == pytest.approx(drift_ppm, abs=1)
