"""A private PulseAudio server behind ALSA devices, so that the real sounddevice code has cards to open.

The card named "aid" hears the room and plays to the ear. The card named "loop" hears what it plays.
"""

import os
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import soundfile

RATE_HZ = 48_000

_CARD = """
pcm.{name} {{
    type asym
    playback.pcm {{ type pulse server "unix:{socket}" device "ear" }}
    capture.pcm {{ type pulse server "unix:{socket}" device "{hears}.monitor" }}
}}
"""


class SoundServer:
    def __init__(self):
        self._scratch = tempfile.TemporaryDirectory()  # not pytest's, whose paths are too long for a socket
        self.folder = Path(self._scratch.name)
        self._socket = self.folder / "pulse"
        cards = [
            _CARD.format(name=name, hears=hears, socket=self._socket)
            for name, hears in (("aid", "room"), ("loop", "ear"))
        ]
        (self.folder / ".asoundrc").write_text("".join(cards))
        self.environment = {
            "HOME": str(self.folder),
            "PULSE_SERVER": f"unix:{self._socket}",
            "PULSE_COOKIE": str(self.folder / "cookie"),
            "PULSE_RUNTIME_PATH": str(self.folder),
            "PULSE_STATE_PATH": str(self.folder),
        }
        self.plug_in()

    def _run(self, *command, **options):
        environment = os.environ | self.environment
        environment["DBUS_SESSION_BUS_ADDRESS"] = "disabled:"
        return subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL, **options)

    def plug_in(self):
        sinks = [
            f"--load=module-null-sink sink_name={name} rate={RATE_HZ} format=float32le norewinds=1"
            for name in ("room", "ear")
        ]
        self._socket.unlink(missing_ok=True)
        self._server = self._run(
            *("pulseaudio", "-n", "--exit-idle-time=-1", "--use-pid-file=no", "--disable-shm"),
            *("--realtime=no", "--high-priority=no", *sinks),
            f"--load=module-native-protocol-unix auth-anonymous=1 socket={self._socket}",
        )
        while not self._socket.exists():
            assert self._server.poll() is None, "pulseaudio did not start"
            time.sleep(0.02)

    def unplug(self):
        self._server.kill()
        self._server.wait()

    def close(self):
        self.unplug()
        self._scratch.cleanup()

    @contextmanager
    def room_sound(self, samples):
        path = self.folder / "room.wav"
        soundfile.write(path, samples, RATE_HZ, "FLOAT")
        player = self._run("paplay", "--device=room", "--latency-msec=200", str(path))
        try:
            yield
        finally:
            player.kill()
            player.wait()

    def at_the_ears(self, seconds):
        """The next sound that the receivers play, (samples, 2)."""
        options = ("--device=ear.monitor", "--raw", "--format=float32le", f"--rate={RATE_HZ}")
        with self._run("parec", *options, "--latency-msec=20", stdout=subprocess.PIPE) as recorder:
            content = recorder.stdout.read(8 * round(seconds * RATE_HZ))
            recorder.kill()
        return np.frombuffer(content, np.float32).reshape(-1, 2)
