"""A model that a service swaps, without a restart, whenever the console names another."""

import logging
from collections.abc import Callable
from typing import Generic, TypeVar

from prometheus_client import Gauge

from otofleet.bus import topics
from otofleet.errors import InputError
from otofleet.messages.models import ActiveModels
from otofleet.service import Context

Model = TypeVar("Model")

_log = logging.getLogger(__name__)
_STALE = Gauge(
    "otofleet_model_stale", "1 while the model that the console named cannot be loaded", ["service"]
)


class ActiveModel(Generic[Model]):
    """`current` starts as the shipped model. If a named one cannot be loaded, the last good one stays."""

    def __init__(
        self,
        context: Context,
        named: Callable[[ActiveModels], str | None],
        load: Callable[[bytes | None], Model],
    ) -> None:
        self.current = load(None)
        self._context, self._named, self._load = context, named, load
        self._sha256: str | None = None
        self._problem: str | None = None
        context.handle(topics.ACTIVE_MODELS, self._follow, every_worker=True)

    def _follow(self, messages: list[ActiveModels]) -> None:
        sha256, problem = self._named(messages[-1]), None
        if sha256 != self._sha256:
            try:
                self.current = self._load(self._context.settings.model_store.read(sha256) if sha256 else None)
                self._sha256 = sha256
            except InputError as error:
                problem = str(error)
        if problem and problem != self._problem:
            _log.warning("%s keeps its model: %s", self._context.name, problem)
        self._problem = problem
        _STALE.labels(self._context.name).set(problem is not None)
