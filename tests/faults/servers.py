"""A server whose processes a test may kill, start and add to."""

import os
import subprocess

from otofleet_cli.scratch_server import free_ports
from otofleet_cli.services import SERVICES, environment
from support import OTOFLEET, eventually, status_of


class Server:
    """On Kafka it has a process for each service. Embedded, its one process is named `all`."""

    def __init__(self, settings, logs):
        self.settings = settings
        self.url = f"http://127.0.0.1:{settings.console_port}"
        self.names = SERVICES if settings.kafka else ("all",)
        self.processes = {}
        self.metrics_urls = {}
        self._logs = logs

    def start(self, name):
        """A name such as `denoiser-2` adds a worker."""
        (port,) = free_ports(1)
        flags = self.settings.model_dump(exclude_defaults=True) | {"metrics_port": port}
        if self.settings.database_url:
            flags["database_url"] = self.settings.database_url.get_secret_value()
        command = ["up"] if name == "all" else ["serve", name.partition("-")[0]]
        with (self._logs / f"{name}.log").open("a") as log:
            self.processes[name] = subprocess.Popen(
                [*OTOFLEET, *command], env=os.environ | environment(flags), stdout=log, stderr=log
            )
        self.metrics_urls[name] = f"http://127.0.0.1:{port}"

    def kill(self, name):
        process = self.processes.pop(name)
        process.kill()
        process.wait()

    async def ready(self, session):
        for name, process in self.processes.items():

            async def is_ready(name=name, process=process):
                assert process.poll() is None, (self._logs / f"{name}.log").read_text()[-3000:]
                return await status_of(session, f"{self.metrics_urls[name]}/readyz") == 200

            await eventually(is_ready, 120)
