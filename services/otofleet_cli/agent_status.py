"""A device's status in plain words."""

from collections.abc import Iterator

from otofleet_agent.control import Status

_WEEKLY_DOSE_PA2H = 1.6  # WHO-ITU H.870, for adults


def describe(status: Status) -> Iterator[str]:
    device, sound, usage = status.device, status.sound, status.device.usage
    if device.fault:
        yield f"Fault: {device.fault}"
    if sound is None:
        yield "Sound: the agent is not running"
    elif not sound.sample_rate_hz:
        yield "Sound: none yet"
    else:
        yield (
            f"Sound: {sound.seconds:.0f} s at {sound.sample_rate_hz} Hz, {sound.dropouts} dropouts, "
            f"worst callback {sound.worst_callback_ms:g} ms, clock drift {sound.clock_drift_ppm:g} ppm"
            + ", playing the returned stream"
            * sound.playing_returned
        )
    yield (
        f"Fitting: {'none' if device.fitting_id is None else device.fitting_id}"
        + " (the newest was undone)" * device.undone
        + ", with no gain until calibrated" * (not status.calibrated)
    )
    yield (
        f"Denoiser: {(device.model or 'as shipped')[:12]}"
        + " (the newest was undone)" * device.model_undone
        + ", switched off by the clinic" * status.denoiser_bypassed
    )
    if device.refusal:
        yield f"Refused: {device.refusal}"
    yield (
        f"Controls: volume {device.volume_db:+g} dB{', muted' * device.muted}, "
        f"program {device.program}{' (automatic)' * device.automatic}"
    )
    if usage and usage.input_db_spl is not None:
        yield (
            f"Levels in the last 10 s: {usage.input_db_spl:.0f} dB SPL in, {usage.output_db_spl:.0f} out. "
            f"Dose since the start: {usage.dose_pa2h / _WEEKLY_DOSE_PA2H:.0%} of a week's advised limit"
        )
    if status.device_id is None:
        yield "Server: not paired"
    else:
        connection = "connected" if status.connected else status.connection_problem or "not connected"
        yield f"Server: paired as device {status.device_id}, {connection}"
    yield (
        f"Sharing: {device.consent.name.lower()}. "
        + ("AUDIO IS LEAVING this device" if status.audio_is_leaving else "No audio is being streamed")
    )
    if device.asked_consent is not None:
        yield f"The phone asks to share {device.asked_consent.name.lower()}: otofleet agent consent --confirm"
