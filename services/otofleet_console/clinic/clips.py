"""The only audio that is stored: short clips that a wearer consented to give."""

import io

import soundfile

from otofleet.dsp.melphase import SAMPLE_RATE_HZ
from otofleet.errors import InputError
from otofleet.messages.device import Consent
from otofleet_console.errors import ForbiddenError
from otofleet_console.store.database import Row, Transaction
from otofleet_console.store.schema import clips, feedback

KEPT_S = 30 * 24 * 3600
LONGEST_S = 10
AWAITED_S = 600
TRAINING_CLIPS_PER_WEARER = 30


def check_wav(wav: bytes) -> None:
    try:
        info = soundfile.info(io.BytesIO(wav))
    except soundfile.LibsndfileError as error:
        raise InputError(f"the clip is not readable as audio: {error.error_string}") from error
    if (info.format, info.subtype, info.channels, info.samplerate) != ("WAV", "PCM_16", 1, SAMPLE_RATE_HZ):
        raise InputError("a clip must be a 16 kHz mono 16-bit WAV")
    if not 0 < info.frames <= LONGEST_S * SAMPLE_RATE_HZ:
        raise InputError(f"a clip must hold some sound and last at most {LONGEST_S} s")


def add(tx: Transaction, device: Row, wav: bytes, *, training: bool) -> None:
    """A clip for the clinician must answer the wearer's own request. Old training clips give way to new."""
    if device.wearer_id is None or device.consent < (Consent.TRAINING if training else Consent.CLIPS):
        raise ForbiddenError("the wearer has not consented to this clip")
    own, feedback_id = clips.c.wearer_id == device.wearer_id, None
    if training:
        given = clips.select().with_only_columns(clips.c.id).where(own, clips.c.training)
        oldest = given.order_by(clips.c.id.desc()).offset(TRAINING_CLIPS_PER_WEARER - 1)
        tx.run(clips.delete().where(clips.c.id.in_(tx.values(oldest))))
    else:
        asked = feedback.c.wearer_id == device.wearer_id, feedback.c.clip_until > tx.now
        if (request := tx.first(feedback.select().where(*asked).order_by(feedback.c.id.desc()))) is None:
            raise ForbiddenError("the wearer has not asked to send a clip")
        feedback_id = request.id
        tx.update(feedback, feedback_id, clip_until=None)
    row = {"wearer_id": device.wearer_id, "feedback_id": feedback_id, "training": training, "wav": wav}
    [clip_id] = tx.add(clips, [row | {"full_scale_db_spl": device.full_scale_db_spl}])
    tx.audit("clip.add", device.wearer_id, f"clip {clip_id}")


def keep_only_consented(tx: Transaction, wearer_id: int, consent: int) -> None:
    own = clips.delete().where(clips.c.wearer_id == wearer_id)
    if consent < Consent.TRAINING and (
        count := tx.run(own if consent < Consent.CLIPS else own.where(clips.c.training))
    ):
        tx.audit("clip.delete", wearer_id, f"{count} on withdrawal of consent")
        tx.needs_scrub = True


def expire(tx: Transaction) -> None:
    if count := tx.run(clips.delete().where(clips.c.created_at < tx.now - KEPT_S)):
        tx.audit("clip.delete", detail=f"{count} after 30 days")
        tx.needs_scrub = True
