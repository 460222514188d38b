"""What is remembered of each device's scenes."""

from collections import OrderedDict

from otofleet.audiology.tuning import Tuner
from otofleet.bus import topics
from otofleet.messages.clinical import Scenes, Tunings
from otofleet.service import Outgoing, in_groups

MAX_DEVICES = 50_000

_TUNINGS_PER_RECORD = 500


class Listeners:
    """Past `most` devices, the one unheard for longest is forgotten, and is tuned afresh when it returns."""

    def __init__(self, most: int = MAX_DEVICES) -> None:
        self._tuners: OrderedDict[int, Tuner] = OrderedDict()
        self._most = most

    def hear(self, messages: list[Scenes]) -> list[Outgoing]:
        tunings = {}
        for message in messages:
            for device_id, scene in message.scenes.items():
                tuner = self._tuners[device_id] = self._tuners.get(device_id) or Tuner()
                self._tuners.move_to_end(device_id)
                if len(self._tuners) > self._most:
                    self._tuners.popitem(last=False)
                if tuning := tuner.hear(scene):
                    tunings[device_id] = tuning
        groups = in_groups(list(tunings.items()), _TUNINGS_PER_RECORD)
        return [(topics.TUNINGS, Tunings(tunings=dict(group))) for group in groups]
