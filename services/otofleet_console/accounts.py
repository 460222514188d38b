"""The people who sign in, and their tokens. Only hashes of passwords and tokens are stored."""

import secrets
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from typing import Literal, TypeAlias

import sqlalchemy as sa
from argon2 import PasswordHasher
from argon2.exceptions import VerificationError
from pydantic import TypeAdapter, ValidationError

from otofleet.errors import InputError
from otofleet.messages.device import hash_token
from otofleet.settings import Settings
from otofleet_console.errors import ConflictError
from otofleet_console.fields import Name
from otofleet_console.store.database import SYSTEM, Database, Row, Transaction
from otofleet_console.store.schema import tokens, users

Role: TypeAlias = Literal["admin", "clinician", "operator"]

PASSWORD_LENGTHS = range(12, 201)
BROWSER_SESSION_S = 12 * 3600
COMMAND_LINE = "(command line)"

_hasher = PasswordHasher(time_cost=2, memory_cost=19 * 1024, parallelism=1)
# Hashing is costly by design, so a flood of sign-ins gets one core at most.
_hashing = threading.Lock()


def new_secret() -> str:
    return secrets.token_urlsafe(32)


def hash_password(password: str) -> str:
    if len(password) not in PASSWORD_LENGTHS:
        raise InputError(f"a password needs {PASSWORD_LENGTHS[0]} to {PASSWORD_LENGTHS[-1]} characters")
    with _hashing:
        return _hasher.hash(password)


@cache
def _decoy_hash() -> str:
    return hash_password(new_secret())


def password_matches(user: Row | None, password: str) -> bool:
    """Takes as long for a user who does not exist, so that timing reveals no names."""
    stored = user.password_hash if user and user.password_hash and not user.disabled else _decoy_hash()
    try:
        with _hashing:
            return _hasher.verify(stored, password)
    except VerificationError:
        return False


def find_user(tx: Transaction, name: str) -> Row | None:
    return tx.first(users.select().where(users.c.name == _login(name)))


def _login(name: str) -> str:
    try:
        return TypeAdapter(Name).validate_python(name).lower()
    except ValidationError as error:
        raise InputError("a user name is one line of 1 to 120 characters") from error


def add_user(tx: Transaction, name: str, role: Role, password_hash: str | None) -> int:
    login = _login(name)
    if login == SYSTEM or login.startswith("("):
        raise InputError(f"the user name {login} is reserved for the audit trail")
    if find_user(tx, name):
        raise InputError(f"there is already a user named {login}")
    [user_id] = tx.add(users, [{"name": login, "role": role, "password_hash": password_hash}])
    tx.audit("user.add", detail=f"{login} as {role}")
    return user_id


def set_password(tx: Transaction, user: Row, password_hash: str | None) -> None:
    """Also signs the user out of every browser."""
    tx.revoke([user.password_hash and hash_token(user.password_hash)])
    tx.update(users, user.id, password_hash=password_hash)
    revoke_tokens(tx, tokens.c.user_id == user.id, tokens.c.for_browser)
    tx.audit("user.password", detail=user.name)


def change_user(tx: Transaction, user: Row, role: Role, *, disabled: bool) -> None:
    """A disabled user loses their password and tokens."""
    tx.update(users, user.id, role=role, disabled=disabled)
    if not tx.count(users, users.c.role == "admin", ~users.c.disabled):
        raise ConflictError("this would leave no admin")
    if disabled:
        set_password(tx, user, None)
        revoke_tokens(tx, tokens.c.user_id == user.id)
    tx.audit("user.change", detail=f"{user.name} as {role}{', disabled' if disabled else ''}")


def issue_token(tx: Transaction, user_id: int, label: str, *, for_browser: bool = False) -> str:
    token = f"otf_{new_secret()}"
    row = {"user_id": user_id, "hash": hash_token(token), "label": label, "for_browser": for_browser}
    [token_id] = tx.add(tokens, [row | {"expires_at": tx.now + BROWSER_SESSION_S if for_browser else None}])
    tx.audit("sign_in" if for_browser else "token.add", detail=f"token {token_id}")
    return token


def revoke_tokens(tx: Transaction, *conditions: sa.ColumnElement[bool]) -> int:
    hashes = tx.values(tokens.delete().where(*conditions).returning(tokens.c.hash))
    tx.revoke(hashes)
    return len(hashes)


def token_owner(tx: Transaction, token: str, *, for_browser: bool) -> Row | None:
    return tx.first(
        sa.select(users.c.id, users.c.name, users.c.role, tokens.c.id.label("token_id"))
        .join_from(tokens, users)
        .where(tokens.c.hash == hash_token(token), tokens.c.for_browser == for_browser, ~users.c.disabled)
        .where(tokens.c.expires_at.is_(None) | (tokens.c.expires_at > tx.now))
    )


@contextmanager
def from_command_line(settings: Settings) -> Iterator[Transaction]:
    """A change by someone who can open the database. It works whether or not the console is running."""
    with closing(Database(settings)) as database:
        database.migrate()
        with database.writing(COMMAND_LINE) as tx:
            yield tx


def create_account(settings: Settings, name: str, role: Role, *, password: str | None = None) -> str:
    """Add a user, and give an API token of theirs. Without a password they cannot use the browser."""
    password_hash = None if password is None else hash_password(password)
    with from_command_line(settings) as tx:
        return issue_token(tx, add_user(tx, name, role, password_hash), "first token")
