"""Who is calling, and whether they may. Every route takes one of the callers defined here."""

import hmac
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import Annotated

import sqlalchemy as sa
from fastapi import Depends, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from otofleet.messages.device import hash_token
from otofleet.settings import Settings
from otofleet_console.accounts import Role, token_owner
from otofleet_console.errors import ForbiddenError, TooManyAttemptsError, UnauthorisedError
from otofleet_console.fleet.sessions import Sessions
from otofleet_console.store.database import Database, Row, Transaction
from otofleet_console.store.schema import devices, wearers

COOKIE = "otofleet_session"


class AttemptLimit:
    """Refuses a key that has had too many failures lately. An attempt counts as failed until it succeeds."""

    def __init__(self, failures: int, window_s: float = 300) -> None:
        self._failures, self._window_s = failures, window_s
        self._attempts: deque[tuple[float, str]] = deque(maxlen=100_000)
        self._lock = threading.Lock()

    @contextmanager
    def attempt(self, key: str) -> Iterator[None]:
        attempt = time.monotonic(), key
        with self._lock:
            while self._attempts and self._attempts[0][0] < attempt[0] - self._window_s:
                self._attempts.popleft()
            if sum(other == key for _, other in self._attempts) >= self._failures:
                raise TooManyAttemptsError(f"too many attempts; wait {self._window_s / 60:g} minutes")
            self._attempts.append(attempt)
        failed = False
        try:
            yield
        except UnauthorisedError:
            failed = True
            raise
        finally:
            with self._lock:
                if not failed and attempt in self._attempts:
                    self._attempts.remove(attempt)


@dataclass
class Console:
    """What the routes share."""

    settings: Settings
    database: Database
    sessions: Sessions = field(default_factory=Sessions)
    open: bool = False
    sign_ins_by_name: AttemptLimit = field(default_factory=lambda: AttemptLimit(10))
    sign_ins_by_address: AttemptLimit = field(default_factory=lambda: AttemptLimit(50))
    pairings_by_address: AttemptLimit = field(default_factory=lambda: AttemptLimit(50))

    @property
    def clinical(self) -> sa.ColumnElement[bool]:
        """The wearers that clinical lists and training may include."""
        return sa.true() if self.settings.demo else ~wearers.c.simulated


@dataclass
class Caller:
    """`row` is the caller's user, wearer or device."""

    console: Console
    name: str
    row: Row

    def writing(self) -> AbstractContextManager[Transaction]:
        return self.console.database.writing(self.name)

    def reading(self) -> AbstractContextManager[Transaction]:
        """For what is not health data."""
        return self.console.database.reading()

    def reading_health(
        self, action: str, wearer_id: int | None = None, detail: str = ""
    ) -> AbstractContextManager[Transaction]:
        """The audit entry is committed before anything is read."""
        with self.writing() as tx:
            tx.audit(action, wearer_id, detail)
        return self.reading()


async def _console(request: Request) -> Console:
    console: Console = request.app.state.console
    return console


Anyone = Annotated[Console, Depends(_console)]
_Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


def csrf_token(session_token: str) -> str:
    return hash_token(f"csrf {session_token}")


def address_of(request: Request) -> str:
    return request.client.host if request.client else ""


def _staff(*roles: Role) -> Callable[..., Caller]:
    def check(request: Request, console: Anyone, bearer: _Bearer) -> Caller:
        token = bearer.credentials if bearer else request.cookies.get(COOKIE, "")
        with console.database.reading() as tx:
            user = token_owner(tx, token, for_browser=bearer is None)
        if user is None:
            raise UnauthorisedError("sign in, or send an API token as `Authorization: Bearer TOKEN`")
        proof = request.headers.get("x-csrf-token", "").encode()
        if not (bearer or request.method == "GET" or hmac.compare_digest(proof, csrf_token(token).encode())):
            raise ForbiddenError("the X-CSRF-Token header is missing or wrong")
        if user.role not in roles:
            raise ForbiddenError(f"this needs the role {' or '.join(roles)}")
        return Caller(console, user.name, user)

    return check


def _holder(kind: str, secret: sa.Column[str], problem: str) -> Callable[..., Caller]:
    def check(console: Anyone, bearer: _Bearer) -> Caller:
        with console.database.reading() as tx:
            row = bearer and tx.first(secret.table.select().where(secret == hash_token(bearer.credentials)))
        if not row:
            raise UnauthorisedError(problem)
        return Caller(console, f"({kind} {row.id})", row)

    return check


Admin = Annotated[Caller, Depends(_staff("admin"))]
Clinician = Annotated[Caller, Depends(_staff("clinician", "admin"))]
Operator = Annotated[Caller, Depends(_staff("operator", "admin"))]
Staff = Annotated[Caller, Depends(_staff("clinician", "operator", "admin"))]
Wearer = Annotated[
    Caller,
    Depends(
        _holder("wearer", wearers.c.link_hash, "this link no longer works; ask your clinic for a new one")
    ),
]
Device = Annotated[
    Caller, Depends(_holder("device", devices.c.token_hash, "the device's token is wrong or revoked"))
]
