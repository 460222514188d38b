"""Which row of the state arrays belongs to which stream."""

import numpy as np

from otofleet.messages.batches import Table


class Slots:
    """A growing table with a row per live stream. A new stream's row is all zeros."""

    def __init__(self, row: np.dtype[np.void]) -> None:
        self.table: Table = np.zeros(0, row)
        self._slot_of: dict[int, int] = {}
        self._free: list[int] = []
        self._seen: set[int] = set()

    def __len__(self) -> int:
        return len(self._slot_of)

    def find(self, session_ids: list[int]) -> list[int]:
        self._seen.update(session_ids)
        for session_id in set(session_ids).difference(self._slot_of):
            if not self._free:
                size = len(self.table)
                self.table = np.concatenate([self.table, np.zeros(max(size, 16), self.table.dtype)])
                self._free = list(range(size, len(self.table)))
            self._slot_of[session_id] = self._free.pop()
        return [self._slot_of[session_id] for session_id in session_ids]

    def forget_idle(self) -> None:
        """Wipe the rows of streams that have not been looked up since the last call."""
        idle = [self._slot_of.pop(session_id) for session_id in self._slot_of.keys() - self._seen]
        self.table[idle] = np.zeros(1, self.table.dtype)
        self._free += idle
        self._seen.clear()
