"""Reaching a Kafka cluster, and creating the topics on it."""

import asyncio
import ssl
from contextlib import suppress
from typing import Any

from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.errors import KafkaError, TopicAlreadyExistsError, for_code

from otofleet.bus import topics
from otofleet.bus.topics import AudioTopic, Topic
from otofleet.errors import InputError, OtofleetError
from otofleet.settings import Settings

SASL_MECHANISM = "SCRAM-SHA-512"
_MIB = 1024 * 1024


def client_options(settings: Settings) -> dict[str, Any]:
    """Options for any aiokafka client. The short timeouts are what gets clients off a frozen broker."""
    options: dict[str, Any] = {
        "bootstrap_servers": (settings.kafka or "").split(","),
        "request_timeout_ms": 2000,
        "metadata_max_age_ms": 2000,
        "security_protocol": "SSL" if settings.kafka_tls else "PLAINTEXT",
    }
    if settings.kafka_tls:
        try:
            options["ssl_context"] = ssl.create_default_context(cafile=settings.kafka_ca)
        except OSError as error:
            raise InputError(f"{settings.kafka_ca}: not a usable CA certificate: {error}") from error
    if settings.kafka_username is not None:
        if settings.kafka_password is None:
            raise InputError("OTOFLEET_KAFKA_USERNAME is set but OTOFLEET_KAFKA_PASSWORD is not")
        options |= {
            "security_protocol": f"SASL_{options['security_protocol']}",
            "sasl_mechanism": SASL_MECHANISM,
            "sasl_plain_username": settings.kafka_username,
            "sasl_plain_password": settings.kafka_password.get_secret_value(),
        }
    return options


def _new_topic(topic: Topic[Any], settings: Settings, brokers: int) -> NewTopic:
    config = {
        "retention.ms": topic.retention_s * 1000,
        "segment.ms": topic.retention_s * 1000 // 3,  # only closed segments are deleted
        "file.delete.delay.ms": 1000,
        "message.timestamp.type": "LogAppendTime",  # a sender's wrong clock must not extend retention
    }
    partitions = 1
    if isinstance(topic, AudioTopic):
        config |= {"segment.bytes": 64 * _MIB, "retention.bytes": 1024 * _MIB}
        partitions = settings.gateways if topic is topics.AUDIO_CLEAN else settings.audio_partitions
    return NewTopic(
        settings.topic_prefix + topic.name,
        num_partitions=partitions,
        replication_factor=min(3, brokers),
        topic_configs={key: str(value) for key, value in config.items()},
    )


async def _create_missing(admin: AIOKafkaAdminClient, settings: Settings) -> dict[str, int]:
    await admin.start()
    while True:
        described = await admin.describe_topics()
        partitions = {
            topic["topic"].removeprefix(settings.topic_prefix): len(topic["partitions"])
            for topic in described
            if topic["topic"].startswith(settings.topic_prefix)
            and all(partition["leader"] >= 0 for partition in topic["partitions"])
        }
        missing = [topic for topic in topics.ALL_TOPICS if not partitions.get(topic.name)]
        if not missing:
            return partitions
        brokers = len((await admin.describe_cluster())["brokers"])
        response = await admin.create_topics([_new_topic(topic, settings, brokers) for topic in missing])
        # The admin client returns errors and does not raise them.
        for name, code, *_ in response.topic_errors:
            if code not in (0, TopicAlreadyExistsError.errno):
                raise for_code(code)(f"creating the topic {name}")
        await asyncio.sleep(0.2)


async def ensure_topics(settings: Settings) -> dict[str, int]:
    """Create the topics that are missing, waiting for the cluster if need be. Returns their partition counts."""
    cause = "no answer"
    with suppress(TimeoutError):
        async with asyncio.timeout(settings.kafka_wait_s):
            while True:
                admin = AIOKafkaAdminClient(**client_options(settings))
                try:
                    return await _create_missing(admin, settings)
                except KafkaError as error:
                    cause = str(error)
                finally:
                    await admin.close()
                await asyncio.sleep(1)
    raise OtofleetError(
        f"cannot use Kafka at {settings.kafka} ({cause}). Check the address, OTOFLEET_KAFKA_TLS and the credentials"
    )


async def delete_topics(settings: Settings) -> None:
    """Remove a scratch server's topics. If the cluster is gone, their retention empties them."""
    admin = AIOKafkaAdminClient(**client_options(settings))
    try:
        with suppress(KafkaError):
            await admin.start()
            await admin.delete_topics([settings.topic_prefix + topic.name for topic in topics.ALL_TOPICS])
    finally:
        await admin.close()
