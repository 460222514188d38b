"""Signing in, users, API tokens and the audit trail."""

from datetime import datetime
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from otofleet.errors import InputError
from otofleet.values import Value
from otofleet_console import accounts
from otofleet_console.accounts import Role
from otofleet_console.api.access import COOKIE, Admin, Anyone, Console, Staff, address_of, csrf_token
from otofleet_console.api.views import Created
from otofleet_console.errors import ForbiddenError, NotFoundError, UnauthorisedError
from otofleet_console.fields import Id, Line, Name, Page, Paging, View
from otofleet_console.store.database import Row
from otofleet_console.store.schema import audit, tokens, users

router = APIRouter(tags=["Access"])

Password = Annotated[str, Field(max_length=accounts.PASSWORD_LENGTHS[-1])]


class SignIn(Value):
    name: Name
    password: Password


class PasswordChange(Value):
    current: Password
    new: Password


class NewUser(SignIn):
    role: Role


class UserChange(Value):
    role: Role
    disabled: bool = False
    password: Password | None = None


class NewToken(Value):
    label: Name


class SessionView(View):
    name: str
    role: Role
    csrf_token: str = Field(description="A browser sends this as `X-CSRF-Token` with every change.")


class UserView(View):
    id: int
    name: str
    role: Role
    disabled: bool


class TokenView(View):
    id: int
    label: str
    created_at: datetime


class IssuedToken(View):
    token: str


class AuditSearch(Paging):
    wearer_id: Id | None = None
    actor: Line | None = None


class AuditEntry(View):
    at: datetime
    actor: str
    action: str
    wearer_id: int | None
    detail: str


def _proven_user(console: Console, request: Request, name: str, password: str) -> Row:
    with (
        console.sign_ins_by_address.attempt(address_of(request)),
        console.sign_ins_by_name.attempt(name.lower()),
    ):
        with console.database.reading() as tx:
            user = accounts.find_user(tx, name)
        if not accounts.password_matches(user, password):
            if user:  # an unknown name may be a password typed into the wrong field
                with console.database.writing(user.name) as tx:
                    tx.audit("sign_in.fail")
            raise UnauthorisedError("the name or password is wrong")
    return user


@router.post("/session")
def sign_in(body: SignIn, request: Request, response: Response, console: Anyone) -> SessionView:
    """Start a browser's session of 12 hours."""
    if request.headers.get("sec-fetch-site", "same-origin") != "same-origin":
        raise ForbiddenError("sign in on the console's own page")
    user = _proven_user(console, request, body.name, body.password)
    with console.database.writing(user.name) as tx:
        token = accounts.issue_token(tx, user.id, "browser", for_browser=True)
    response.set_cookie(
        COOKIE, token, path="/api", secure=request.url.scheme == "https", httponly=True, samesite="strict"
    )
    return SessionView(name=user.name, role=user.role, csrf_token=csrf_token(token))


@router.get("/session")
def show_session(request: Request, caller: Staff) -> SessionView:
    return SessionView(
        name=caller.name, role=caller.row.role, csrf_token=csrf_token(request.cookies.get(COOKIE, ""))
    )


@router.delete("/session", status_code=204)
def sign_out(response: Response, caller: Staff) -> None:
    with caller.writing() as tx:
        accounts.revoke_tokens(tx, tokens.c.id == caller.row.token_id, tokens.c.for_browser)
        tx.audit("sign_out")
    response.delete_cookie(COOKIE, path="/api")


@router.put("/session/password", status_code=204)
def change_password(body: PasswordChange, request: Request, caller: Staff) -> None:
    """This signs the caller out of every browser."""
    password_hash = accounts.hash_password(body.new)
    try:
        user = _proven_user(caller.console, request, caller.name, body.current)
    except UnauthorisedError as error:
        raise InputError("the current password is wrong") from error
    with caller.writing() as tx:
        accounts.set_password(tx, user, password_hash)


@router.get("/tokens", response_model=list[TokenView])
def list_tokens(caller: Staff) -> Any:
    with caller.reading() as tx:
        return tx.rows(
            tokens.select()
            .where(tokens.c.user_id == caller.row.id, ~tokens.c.for_browser)
            .order_by(tokens.c.id)
        )


@router.post("/tokens", status_code=201)
def add_token(body: NewToken, caller: Staff) -> IssuedToken:
    """An API token with the caller's role. It is shown only once."""
    with caller.writing() as tx:
        return IssuedToken(token=accounts.issue_token(tx, caller.row.id, body.label))


@router.delete("/tokens/{token_id}", status_code=204)
def revoke_token(token_id: Id, caller: Staff) -> None:
    with caller.writing() as tx:
        if not accounts.revoke_tokens(tx, tokens.c.id == token_id, tokens.c.user_id == caller.row.id):
            raise NotFoundError(f"you have no token {token_id}")
        tx.audit("token.revoke", detail=f"token {token_id}")


@router.get("/users", response_model=list[UserView])
def list_users(caller: Admin) -> Any:
    with caller.reading() as tx:
        return tx.rows(users.select().order_by(users.c.name))


@router.post("/users", status_code=201)
def add_user(body: NewUser, caller: Admin) -> Created:
    password_hash = accounts.hash_password(body.password)
    with caller.writing() as tx:
        return Created(id=accounts.add_user(tx, body.name, body.role, password_hash))


@router.put("/users/{user_id}", status_code=204)
def change_user(user_id: Id, body: UserChange, caller: Admin) -> None:
    """Disabling a user ends their password and tokens."""
    password_hash = None if body.password is None or body.disabled else accounts.hash_password(body.password)
    with caller.writing() as tx:
        user = tx.get(users, user_id)
        accounts.change_user(tx, user, body.role, disabled=body.disabled)
        if password_hash:
            accounts.set_password(tx, user, password_hash)


@router.get("/audit", response_model=Page[AuditEntry])
def list_audit(caller: Admin, search: Annotated[AuditSearch, Query()]) -> Any:
    """Every change and every read of health data, newest first."""
    wanted = search.model_dump(include={"wearer_id", "actor"}, exclude_none=True)
    with caller.reading_health("audit.read", search.wearer_id) as tx:
        return tx.page(audit.select().filter_by(**wanted).order_by(audit.c.id.desc()), search)
