"""A service's share of its topics, read by Faust agents.

The agents only fill inboxes. An agent that raised would skip records and stall its worker, and one that
fell behind would make Faust pause for a second at a time.
"""

import asyncio
import logging
import tempfile
from collections.abc import Mapping
from typing import Any

import faust
import faust.app

from otofleet.bus.kafka_cluster import SASL_MECHANISM, client_options
from otofleet.bus.seam import Inbox, Record
from otofleet.settings import Settings


class _ConsumingApp(faust.App):
    logger = logging.getLogger("faust.app")

    class BootStrategy(faust.app.BootStrategy):
        enable_kafka_producer = False
        enable_sensors = False


def _credentials(options: Mapping[str, Any]) -> Any:
    if "sasl_mechanism" in options:
        return faust.SASLCredentials(
            username=options["sasl_plain_username"],
            password=options["sasl_plain_password"],
            ssl_context=options.get("ssl_context"),
            mechanism=SASL_MECHANISM,
        )
    return options.get("ssl_context")


class FaustWorker:
    def __init__(self, group: str, inboxes: Mapping[str, list[Inbox]], settings: Settings) -> None:
        """`inboxes` are keyed by the topic's name on the cluster."""
        options = client_options(settings)
        self._scratch = tempfile.TemporaryDirectory(prefix="otofleet-faust-")
        self._app = _ConsumingApp(
            group,
            broker=[f"kafka://{address}" for address in options["bootstrap_servers"]],
            broker_credentials=_credentials(options),
            datadir=self._scratch.name,
            key_serializer="raw",
            value_serializer="raw",
            web_enabled=False,
            topic_allow_declare=False,
            topic_disable_leader=True,
            consumer_auto_offset_reset="earliest",  # "latest" would miss what arrives while a group forms
            consumer_metadata_max_age_ms=options["metadata_max_age_ms"],
            consumer_max_fetch_size=4 * 1024 * 1024,
            broker_session_timeout=6,  # the least that a broker accepts
            broker_rebalance_timeout=6,
            broker_request_timeout=7,  # may not be under the session timeout
            broker_heartbeat_interval=0.5,
            broker_commit_interval=1,
            broker_check_crcs=False,  # the broker has checked them
        )
        for topic_name, readers in inboxes.items():
            self._add_agent(topic_name, readers)

    def _add_agent(self, topic_name: str, readers: list[Inbox]) -> None:
        async def feed(stream: faust.StreamT[bytes]) -> None:
            async for event in stream.events():
                for inbox in readers:
                    inbox.put(
                        Record(event.message.partition, event.message.offset, event.message.value or b"")
                    )

        self._app.agent(self._app.topic(topic_name), name=f"feed.{topic_name}")(feed)

    async def start(self) -> None:
        """Return once the group has given this worker its partitions, or the worker has crashed."""
        self._app.finalize()
        await self._app.start()
        recovered = self._app.tables.recovery.completed  # type: ignore[attr-defined]
        while (self._app.rebalancing or not recovered.is_set()) and not self.crashed:
            await asyncio.sleep(0.05)

    async def stop(self) -> None:
        await self._app.stop()
        self._scratch.cleanup()

    @property
    def crashed(self) -> bool:
        return bool(self._app.crashed)
