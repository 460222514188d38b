"""The parsers of device frames and bus records, on good input and on fuzz."""

import struct
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from otofleet.bus import topics
from otofleet.errors import InputError
from otofleet.messages import batches, frames
from otofleet.messages.device import Hello

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=300)
KINDS = (batches.RAW, batches.MELPHASE, batches.CLEAN, batches.SHED)


def damaged(good):
    """Some bytes overwritten, then the end cut off or added to."""

    def damage(edits, length):
        data = bytearray(good)
        for position, value in edits:
            data[position] = value
        return bytes(data.ljust(length, b"x")[:length])

    edits = st.lists(st.tuples(st.integers(0, min(len(good), 120) - 1), st.integers(0, 255)), max_size=6)
    return st.builds(damage, edits, st.just(len(good)) | st.integers(0, len(good) + 9))


def record_of(kind, chunks):
    headers = np.zeros(chunks, batches.HEADER)
    headers["sequence"] = np.arange(chunks)
    return list(batches.encode_batch(batches.Batch(kind, headers, np.zeros(chunks, kind.row)), 1000))


def test_the_frame_layout_is_the_documented_one():
    pcm = bytes(range(256)) * 5
    assert frames.audio_frame(258, pcm) == b"\x01\x01\x00\x00\x02\x01\x00\x00" + pcm
    assert frames.parse_frame(b"\x01\x02\x00\x00\x07\x00\x00\x00") == (7, b"")


@seeded
@given(damaged(frames.audio_frame(1, bytes(frames.CHUNK_BYTES))))
def test_a_frame_is_whole_or_refused(frame):
    with suppress(InputError):
        assert len(frames.parse_frame(frame)[1]) in (0, frames.CHUNK_BYTES)


@pytest.mark.parametrize("kind", KINDS)
def test_a_large_batch_is_split_under_the_record_limit(kind):
    records = record_of(kind, 1500)
    assert max(map(len, records)) <= topics.MAX_RECORD_BYTES
    sequences = np.concatenate([batches.decode_batch(record, kind).headers["sequence"] for record in records])
    assert sequences.tolist() == list(range(1500))


@seeded
@given(st.sampled_from(KINDS).flatmap(lambda kind: damaged(record_of(kind, 2)[0])))
def test_a_record_is_consistent_or_refused(record):
    with suppress(InputError):
        batch = batches.decode_batch(record, *KINDS)
        assert len(batch.headers) == len(batch.rows) > 0
        assert np.isfinite(batch.headers["received_s"]).all()


def test_a_declared_count_is_not_trusted():
    with pytest.raises(InputError, match="size does not match"):
        batches.decode_batch(struct.pack("<BBxxI", 1, 1, 2**32 - 1) + bytes(100), batches.RAW)


@seeded
@given(damaged(b'{"v":1,"device_id":7,"token":"abc","reported":{"boot_id":"b","volume_db":-3,"consent":3}}'))
def test_a_hello_is_within_its_ranges_or_refused(text):
    with suppress(ValidationError):
        hello = Hello.model_validate_json(text)
        assert hello.device_id > 0 and -30 <= hello.reported.volume_db <= 6


def test_deep_nesting_is_refused():
    with pytest.raises(ValidationError, match="recursion limit"):
        Hello.model_validate_json("[" * 8000)
