"""Logging for long-running commands."""

import logging
import time

_REPEAT_AFTER_S = 10.0


class _OncePerInterval(logging.Filter):
    """An outage makes Kafka's clients log thousands of lines a minute, from a handful of places."""

    def __init__(self) -> None:
        super().__init__()
        self._last_s: dict[tuple[str, int], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        place, now_s = (record.pathname, record.lineno), time.monotonic()
        if (
            record.levelno >= logging.WARNING
            and now_s < self._last_s.get(place, -_REPEAT_AFTER_S) + _REPEAT_AFTER_S
        ):
            return False
        self._last_s[place] = now_s
        return True


def log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.addFilter(_OncePerInterval())
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s", handlers=[handler])
    logging.getLogger("otofleet").setLevel(logging.INFO)
