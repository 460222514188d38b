"""Starting services, watching them and stopping them."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager

from otofleet.bus.memory import MemoryBus
from otofleet.bus.seam import Bus
from otofleet.errors import OtofleetError
from otofleet.monitoring import monitoring_server
from otofleet.service import Build, Context
from otofleet.settings import Settings


def _make_buses(names: list[str], settings: Settings) -> dict[str, Bus]:
    if settings.kafka is None:
        return dict.fromkeys(names, MemoryBus())
    from otofleet.bus.kafka import KafkaBus  # Faust takes most of a second to import

    return {name: KafkaBus(name, settings) for name in names}


async def _watch(context: Context) -> None:
    while (problem := context.bus.problem()) is None:
        await asyncio.sleep(1)
    raise OtofleetError(f"{context.name}: {problem}")


@asynccontextmanager
async def running(builds: Mapping[str, Build], settings: Settings) -> AsyncIterator[dict[str, Context]]:
    """Run services on this event loop. The block starts once all are ready, and fails if one of them does."""
    buses = _make_buses(list(builds), settings)
    contexts = {name: Context(name, settings, buses[name]) for name in builds}
    for name, build in builds.items():
        build(contexts[name])
    async with AsyncExitStack() as stack:
        await stack.enter_async_context(monitoring_server(contexts, settings))
        for bus in dict.fromkeys(buses.values()):
            stack.push_async_callback(bus.stop)
            await bus.start()
        try:
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(loop()) for context in contexts.values() for loop in context.loops]
                tasks += [group.create_task(_watch(context)) for context in contexts.values()]
                for context in contexts.values():
                    context.started = True
                    await context.ready.wait()
                yield contexts
                for task in tasks:
                    task.cancel()
        except BaseExceptionGroup as failures:
            first = failures.exceptions[0]
            raise first from first.__cause__
