"""The gateway as a client written from `docs/device-protocol.md` sees it, with the real services behind it."""

import asyncio
import json
import struct

import aiohttp
import numpy as np
import pytest

from otofleet.audio_stage import CHUNKS
from otofleet.bus import topics
from otofleet.denoising.offline import denoise_samples
from otofleet.dsp.levels import float_to_pcm, pcm_to_float
from otofleet.errors import InputError
from otofleet.messages.device import DEVICE_PATH, Hello
from otofleet.messages.models import ActiveModels
from otofleet.sample_audio import sample_scene
from otofleet_ingest.connection import Connection
from otofleet_ingest.overload import Overload
from otofleet_loadtest.wearers import AUDIOGRAMS
from support import eventually, new_settings, server, status_of

PCM = float_to_pcm(sample_scene("street").noisy)[: 50 * 640]


def frame(sequence, kind=1):
    return struct.pack("<BBxxI", 1, kind, sequence) + PCM.reshape(-1, 640)[sequence % 50].tobytes()


def chunks(*outcomes):
    return sum(round(CHUNKS.labels("ingest", name).collect()[0].samples[0].value) for name in outcomes)


async def connect(stack, pairing, *, token=None, consent=3):
    socket = await stack.session.ws_connect(pairing.gateway_url.removesuffix(DEVICE_PATH) + DEVICE_PATH)
    reported = {"boot_id": "boot", "consent": consent}
    await socket.send_json(
        {"device_id": pairing.device_id, "token": token or pairing.token, "reported": reported}
    )
    return socket


async def admitted(stack, **options):
    (pairing,) = await stack.console.enrol(AUDIOGRAMS[:1])
    socket = await connect(stack, pairing, **options)
    assert "version" in await socket.receive_json(timeout=30)
    return socket


async def closing(socket):
    while (message := await socket.receive(timeout=30)).type in (
        aiohttp.WSMsgType.TEXT,
        aiohttp.WSMsgType.BINARY,
    ):
        pass
    return message.data, message.extra


async def returned(socket, count):
    frames = []
    while len(frames) < count:
        if (message := await socket.receive(timeout=30)).type is not aiohttp.WSMsgType.TEXT:
            frames.append((*struct.unpack_from("<xBxxI", message.data), message.data[8:]))
    return frames


async def assert_streams_correctly(socket, network):
    for sequence in range(50):
        await socket.send_bytes(frame(sequence))
    frames = await returned(socket, 50)
    assert [(kind, sequence) for kind, sequence, _ in frames] == [(1, n) for n in range(50)]
    audio = np.frombuffer(b"".join(pcm for *_, pcm in frames), "<i2")[160:]
    offline = float_to_pcm(denoise_samples(network, pcm_to_float(PCM)))[:-160]
    assert np.abs(audio.astype(int) - offline).max() <= 1


@pytest.fixture
def settings(tmp_path):
    return new_settings(tmp_path)


async def test_bad_devices_are_told_why_and_harm_no_other(settings, network):
    offences = [
        (b"\x01", 4400, "shorter than"),
        (frame(0)[:-2], 4400, "takes 1280 bytes, not 1278"),
        (b"\x09" + frame(0)[1:], 4400, "version 9"),
        (frame(0, kind=2)[:8], 4400, "only the server"),
        (bytes(1_000_000), 1009, ""),
        ("not json", 4400, "Invalid JSON"),
        (json.dumps({"boot_id": "b", "volume_db": 99}), 4400, "volume_db"),
    ]
    async with server(settings) as stack:
        bystander = await admitted(stack)
        for message, code, reason in offences:
            socket = await admitted(stack)
            await (socket.send_bytes if isinstance(message, bytes) else socket.send_str)(message)
            closed_code, closed_reason = await closing(socket)
            assert closed_code == code and reason in closed_reason
        await assert_streams_correctly(bystander, network)


async def test_only_a_valid_token_is_admitted_and_only_until_it_is_removed(settings):
    async with server(settings) as stack:
        (pairing,) = await stack.console.enrol(AUDIOGRAMS[:1])
        impostor = await connect(stack, pairing, token="wrong")
        assert (await impostor.receive(timeout=30)).data == 4401
        socket = await connect(stack, pairing)
        await socket.receive_json(timeout=30)
        await stack.console.remove()
        assert (await closing(socket))[0] == 4401
    assert not any(
        pairing.token.encode() in f.read_bytes() for f in settings.data_dir.rglob("*") if f.is_file()
    )


async def test_audio_needs_consent(settings):
    async with server(settings) as stack:
        socket = await admitted(stack, consent=1)
        await socket.send_bytes(frame(0))
        assert (await closing(socket))[0] == 4403


async def test_a_flood_is_cut_off_while_others_stream(settings, network):
    async with server(settings) as stack:
        flooder, bystander = await admitted(stack), await admitted(stack)
        for sequence in range(1000):
            await flooder.send_bytes(frame(sequence))
        assert (await closing(flooder))[0] == 4429
        await assert_streams_correctly(bystander, network)


async def test_a_backlog_is_all_returned_but_does_not_go_ahead_of_others(settings):
    async with server(settings) as stack:
        behind, bystander = await admitted(stack), await admitted(stack)
        before = chunks("received")
        for sequence in range(250):
            await behind.send_bytes(frame(sequence))
        await bystander.send_bytes(frame(0))
        await returned(bystander, 1)
        assert chunks("received") - before < 200
        assert [answer[:2] for answer in await returned(behind, 250)] == [(1, n) for n in range(250)]


async def test_a_device_that_stops_reading_misses_audio_and_holds_up_nobody(settings, network):
    undelivered, answered = chunks("undelivered"), chunks("undelivered", "returned")
    async with server(settings) as stack:
        stalled, bystander = await admitted(stack), await admitted(stack)
        stalled._conn.transport.pause_reading()
        for sequence in range(295):
            await stalled.send_bytes(frame(sequence))
        await eventually(lambda: chunks("undelivered", "returned") == answered + 295)
        await assert_streams_correctly(bystander, network)
        missed = chunks("undelivered") - undelivered
        assert 50 < missed < 295
        stalled._conn.transport.resume_reading()
        await returned(stalled, 295 - missed)
        await stalled.send_bytes(frame(400))
        assert (await returned(stalled, 1))[0][:2] == (1, 400)


async def test_duplicates_are_dropped_and_gaps_survived(settings):
    async with server(settings) as stack:
        socket = await admitted(stack)
        for sequence in (0, 1, 1, 0, 5, 2**32 - 1):
            await socket.send_bytes(frame(sequence))
        assert [sequence for _, sequence, _ in await returned(socket, 4)] == [0, 1, 5, 2**32 - 1]


async def test_late_audio_is_shed_and_the_device_told(tmp_path):
    async with server(new_settings(tmp_path, audio_deadline_ms=20, tick_ms=100)) as stack:
        socket = await admitted(stack)
        await socket.send_bytes(frame(3))
        assert await returned(socket, 1) == [(2, 3, b"")]


async def test_300_devices_in_one_tick_all_come_back(settings):
    async with server(settings) as stack:
        sockets = [
            await connect(stack, pairing) for pairing in await stack.console.enrol(AUDIOGRAMS[:1] * 300)
        ]
        for socket in sockets:
            await socket.receive_json(timeout=60)
        for number, socket in enumerate(sockets):
            await socket.send_bytes(frame(number))
        answers = [(await returned(socket, 1))[0][:2] for socket in sockets]
        assert answers == [(1, number) for number in range(300)]


async def test_a_bad_record_on_any_topic_is_set_aside_without_its_content(settings, network):
    names = ("ingest", "encoder", "denoiser", "classifier", "recommender", "trainer", "console")
    async with server(settings, names) as stack:
        bus = stack.contexts["ingest"].bus
        letters, seen = bus.follow(topics.DEAD_LETTERS), []
        poisoned = {topic.name for topic in topics.ALL_TOPICS} - {topics.DEAD_LETTERS.name}
        for topic in topics.ALL_TOPICS:
            if topic.name in poisoned:
                bus.publish(topic, b"private speech")
        async with asyncio.timeout(30):
            while {letter["topic"] for letter in seen} != poisoned:
                seen += [json.loads(record.value) for record in await letters.batch()]
        assert all(letter["reason"] and "private" not in letter["reason"] for letter in seen)
        await assert_streams_correctly(await admitted(stack), network)


async def test_a_missing_model_leaves_the_current_one_running(settings, network):
    async with server(settings) as stack:
        stack.contexts["console"].send(topics.ACTIVE_MODELS, ActiveModels(denoiser="0" * 64))
        await assert_streams_correctly(await admitted(stack), network)


async def test_devices_connect_over_tls(tmp_path, certificate, network):
    settings = new_settings(tmp_path, tls_certificate=certificate.cert, tls_key=certificate.key)
    async with server(settings, ca_file=str(certificate.cert)) as stack:
        assert (await stack.console.enrol(AUDIOGRAMS[:1]))[0].gateway_url.startswith("wss://")
        await assert_streams_correctly(await admitted(stack), network)


async def test_serving_beyond_loopback_needs_tls_or_a_proxy(tmp_path):
    with pytest.raises(InputError, match="TLS_CERTIFICATE"):
        async with server(new_settings(tmp_path, host="0.0.0.0"), ["ingest"]):
            pass


async def test_a_stuck_worker_reports_itself_unhealthy(settings, monkeypatch):
    async def hang(*_):
        await asyncio.Future()

    monkeypatch.setattr("otofleet.service.STUCK_AFTER_S", 0.2)
    monkeypatch.setattr("otofleet.audio_stage.AudioStage._deliver", hang)
    async with server(settings) as stack:
        for path in ("healthz", "readyz", "metrics"):
            assert await status_of(stack.session, f"{stack.metrics_url}/{path}") == 200
        await (await admitted(stack)).send_bytes(frame(0))
        await eventually(lambda: stack.contexts["encoder"].problem())
        async with stack.session.get(f"{stack.metrics_url}/healthz") as answer:
            assert answer.status == 503 and "stuck" in (await answer.json())["encoder"]


def test_a_standing_queue_sheds_streams_but_a_burst_does_not():
    overload = Overload(deadline_ms=500)

    def share_after(periods, *latencies_ms):
        for _ in range(periods):
            for latency_ms in latencies_ms:
                overload.observe(latency_ms)
            overload.end_period()
        return overload.share

    assert share_after(20, 450, 30) == 1
    assert share_after(2, 450) == 1
    assert share_after(10, 450) < 0.5
    assert share_after(round(4 / Overload.PERIOD_S), 30) == 1


@pytest.mark.parametrize(
    ("chunks", "outcomes"),
    [
        ([(7, True), (8, False)], ["returned", "returned"]),
        ([(0, False), (1, True), (2, False)], ["returned", "shed", "returned"]),
        ([(0, False), (1, False), (1, True), (2, False)], ["returned", "returned", "duplicate", "shed"]),
        ([(0, False), (5, True), (6, False)], ["returned", "returned", "returned"]),
    ],
)
def test_a_change_of_worker_always_shows_as_a_gap(chunks, outcomes):
    connection = Connection(None, None, Hello(device_id=1, token="", reported={"boot_id": ""}))
    assert [connection.judge_return(*chunk) for chunk in chunks] == outcomes
