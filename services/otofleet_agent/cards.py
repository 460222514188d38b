"""Finding and opening sound cards through PortAudio."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from otofleet.errors import OtofleetError
from otofleet.hearing_aid.path import block_samples_for
from otofleet.hearing_aid.resampler import CARD_RATES_HZ
from otofleet_agent.folder import Card

EARS = 2


class CardError(OtofleetError):
    """The message ends with the remedy."""


@dataclass(frozen=True)
class SoundDevice:
    index: int
    name: str
    inputs: int
    outputs: int
    native_rate_hz: int
    is_hardware: bool


def _portaudio() -> Any:
    try:
        import sounddevice
    except OSError as error:
        raise CardError("PortAudio is missing. Install it: sudo apt install libportaudio2") from error
    return sounddevice


def _describe(device: dict[str, Any]) -> SoundDevice:
    return SoundDevice(
        index=device["index"],
        name=re.sub(r" \((plug)?hw:\d+,(\d+)\)$", r" #\2", device["name"]).removesuffix(" #0"),
        inputs=device["max_input_channels"],
        outputs=device["max_output_channels"],
        native_rate_hz=round(device["default_samplerate"]),
        is_hardware="hw:" in device["name"],
    )


def list_devices() -> list[SoundDevice]:
    """Names omit ALSA's card number, which changes when a card is replugged."""
    return [_describe(device) for device in _portaudio().query_devices()]


def rescan() -> None:
    """PortAudio lists devices only when it starts, and sounddevice has no public way to restart it."""
    _portaudio()._terminate()
    _portaudio()._initialize()


def find_device(wanted: str | None, kind: Literal["input", "output"]) -> SoundDevice:
    """By its whole name, or else by a part that only one device's name has. None is the system's default."""
    sounddevice = _portaudio()
    usable = [device for device in list_devices() if getattr(device, f"{kind}s")]
    if wanted is None:
        found = [device for device in usable if device.index == sounddevice.default.device[kind]]
    else:
        found = [device for device in usable if device.name == wanted] or [
            device for device in usable if wanted.casefold() in device.name.casefold()
        ]
    if len(found) == 1:
        return found[0]
    choices = ", ".join(repr(device.name) for device in found or usable)
    problem = f"{'several' if found else 'no'} sound {kind}s match {wanted or 'the default'!r}"
    raise CardError(
        f"{problem}. Plug the card in" + (f", or give --{kind} one of {choices}" if choices else "")
    )


def whole_name(typed: str | None, stored: str | None, kind: Literal["input", "output"]) -> str | None:
    """The device that a user means. One that is unplugged for now may still be the stored one."""
    if not typed:
        return stored
    try:
        return find_device(typed, kind).name
    except CardError:
        return stored if stored and typed.casefold() in stored.casefold() else typed


def open_card(card: Card, callback: Callable[..., None]) -> Any:
    """A full-duplex `sounddevice.Stream` of float32, not yet started. One microphone may serve both ears."""
    sounddevice = _portaudio()
    microphone, receiver = find_device(card.input, "input"), find_device(card.output, "output")
    if receiver.outputs < EARS:
        raise CardError(f"{receiver.name!r} has one output channel. Use a stereo card")
    # PortAudio calls 44.1 kHz the default of any ALSA card that allows it, so 48 kHz is tried before it.
    native = [rate for rate in (receiver.native_rate_hz,) if rate in CARD_RATES_HZ and rate != 44_100]
    problem = None
    for rate_hz in (*native, *CARD_RATES_HZ):
        block_samples = card.block_samples or block_samples_for(rate_hz)
        try:
            return sounddevice.Stream(
                samplerate=rate_hz,
                blocksize=block_samples,
                device=(microphone.index, receiver.index),
                channels=(min(microphone.inputs, EARS), EARS),
                dtype="float32",
                latency=block_samples / rate_hz,
                dither_off=True,
                callback=callback,
            )
        except sounddevice.PortAudioError as error:
            problem = problem or error
    raise CardError(
        f"{microphone.name!r} and {receiver.name!r} do not open together ({problem}). "
        "Close other programs that use them, or try a larger --block-samples"
    )


def start(stream: Any) -> None:
    try:
        stream.start()
    except _portaudio().PortAudioError as error:
        raise CardError(f"the sound card does not start ({error}). Plug it in again") from error
