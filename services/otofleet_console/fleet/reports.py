"""What one device's reports change in its record. Seeing a report twice changes nothing."""

from typing import Any

from otofleet.messages.device import CloseCode, Consent, Reported, Usage
from otofleet.messages.sessions import Direction, Session
from otofleet_console.fleet.desired import consent_in_force

USAGE_INTERVAL_S = 60.0
REMEMBERED_BOOTS = 8

LIFETIME_TOTALS = ("worn_s", "limiter_s", "whistle_s")
DAILY_TOTALS = (*LIFETIME_TOTALS, "dose_pa2h")
_AS_REPORTED = (
    "undone", "model_undone", "model_refused", "program", "automatic", "volume_db", "muted", "asked_consent",
    "full_scale_db_spl",
)  # fmt: skip
REPORTED_COLUMNS = (
    "session_id", "seen_at", "boot_id", "past_boots", "agent_version", "epoch", "requests", "running_epoch",
    "running_version", "running_fitting_id", "running_model", "refusal", "fault", "consent", "boot_usage",
    "usage_at", *_AS_REPORTED, *LIFETIME_TOTALS,
)  # fmt: skip


def _storable(text: str) -> str:
    return text.replace("\0", "")


class DeviceRecord:
    """A device's row `before` and `after` a batch of its sessions, and what follows from them."""

    def __init__(self, row: dict[str, Any], now: float) -> None:
        self.before = row
        self.after = dict(row)
        self.closings: list[Direction] = []
        self.needs_desired = False
        self.cloned = False
        self.used: dict[str, float] = {}
        self._now = now

    @property
    def is_current(self) -> bool:
        after = self.after
        return bool((after["running_epoch"], after["running_version"]) == (after["epoch"], after["version"]))

    @property
    def changes(self) -> dict[str, Any]:
        return {name: value for name, value in self.after.items() if value != self.before[name]}

    def take(self, session: Session) -> None:
        """Take a session whose token is right."""
        if str(session.id) != self.after["session_id"] and not (session.connected and self._admit(session)):
            return
        self._take_state(session.reported)
        if not session.connected:
            self.after |= {"session_id": None, "seen_at": self._now}
        if session.reported.usage and self.after["consent"] >= Consent.STATISTICS:
            self._take_usage(session.reported.usage)
        elif session.reported.usage:
            self.after["boot_usage"] = session.reported.usage.model_dump()
        self.needs_desired |= not (session.admitted and self.is_current)

    def _admit(self, session: Session) -> bool:
        """The newest connection wins, unless it comes from a boot that a later one has followed."""
        after, boot_id, holder = self.after, _storable(session.reported.boot_id), self.after["session_id"]
        past = dict(after["past_boots"] or ())
        came_back = boot_id in past
        # A hello that the bus repeats has the session id that the boot had when it was displaced.
        self.cloned |= came_back and not session.admitted and past[boot_id] != str(session.id)
        if holder and (came_back or session.admitted):
            self._close(session.id, "another device is connected with this identity")
            return False
        if holder:
            self._close(int(holder), "a newer connection has this identity")
        if boot_id != after["boot_id"]:
            past.pop(boot_id, None)
            if after["boot_id"] is not None:
                past[after["boot_id"]] = holder
            counted = session.reported.usage.model_dump() if came_back and session.reported.usage else None
            boots = [list(boot) for boot in past.items()][-REMEMBERED_BOOTS:]
            after |= {"boot_id": boot_id, "past_boots": boots or None, "boot_usage": counted}
        after |= {"session_id": str(session.id), "seen_at": self._now}
        return True

    def _close(self, session_id: int, reason: str) -> None:
        self.closings.append(Direction(session_id=session_id, close=CloseCode.REPLACED, reason=reason))

    def _take_state(self, reported: Reported) -> None:
        after = self.after
        after |= {
            "agent_version": _storable(reported.agent_version),
            "running_epoch": reported.epoch,
            "running_version": reported.version,
            "running_fitting_id": reported.fitting_id,
            "running_model": reported.model,
            "refusal": reported.refusal and _storable(reported.refusal),
            "fault": reported.fault and _storable(reported.fault),
        }
        after |= {name: getattr(reported, name) for name in _AS_REPORTED}
        if (reported.epoch, reported.version) > (after["epoch"], after["version"]):
            # The records have gone back in time, or the device comes from another server.
            after["epoch"] = min(reported.epoch + 1, 2**53 - 1)
        elif self.is_current:
            after["requests"] = None
        after["consent"] = int(consent_in_force(reported.consent, after["requests"]))

    def _take_usage(self, usage: Usage) -> None:
        """Plain wear time can wait for the next interval, since the device reports totals."""
        after, counted = self.after, self.after["boot_usage"] or {}
        gained = {name: max(0.0, getattr(usage, name) - counted.get(name, 0.0)) for name in DAILY_TOTALS}
        urgent = after != self.before or gained["limiter_s"] + gained["whistle_s"] >= 1
        if any(gained.values()) and (urgent or self._now - after["usage_at"] >= USAGE_INTERVAL_S):
            after |= {name: after[name] + gained[name] for name in LIFETIME_TOTALS}
            after["boot_usage"] = {name: counted.get(name, 0.0) + gained[name] for name in DAILY_TOTALS}
            after["usage_at"] = self._now
            self.used = {name: self.used.get(name, 0.0) + gained[name] for name in DAILY_TOTALS}
