"""`otofleet user`: the way in for whoever can open the database. There is no default account."""

import sys
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from otofleet.errors import InputError
from otofleet_cli.options import DataDir, load_settings
from otofleet_cli.output import JsonFlag, print_json, stderr

if TYPE_CHECKING:
    from otofleet_console.store.database import Row, Transaction

app = typer.Typer(help="Add the people who may use the console, and let them back in.", no_args_is_help=True)


class Role(StrEnum):
    admin = "admin"
    clinician = "clinician"
    operator = "operator"


def _ask_password() -> str:
    if sys.stdin.isatty():
        return str(typer.prompt("Password", hide_input=True, confirmation_prompt=True, err=True))
    return sys.stdin.readline().rstrip("\r\n")


def _user(tx: "Transaction", name: str) -> "Row":
    from otofleet_console import accounts

    user = accounts.find_user(tx, name)
    if user is None or user.disabled:
        raise InputError(f"there is no user named {name}, or they are disabled")
    return user


@app.command()
def add(
    name: str,
    role: Annotated[Role, typer.Option()],
    password: Annotated[bool, typer.Option(help="Ask for a password, or read one from a pipe.")] = True,
    token: Annotated[bool, typer.Option("--token", help="Also print an API token.")] = False,
    data_dir: DataDir = None,
    json: JsonFlag = False,
) -> None:
    """Add a user."""
    from otofleet_console import accounts

    password_hash = accounts.hash_password(_ask_password()) if password else None
    with accounts.from_command_line(load_settings(data_dir=data_dir)) as tx:
        user_id = accounts.add_user(tx, name, role.value, password_hash)
        secret = accounts.issue_token(tx, user_id, "first token") if token or not password else None
    stderr.print(f"Added {name} as {role}.")
    if json:
        print_json({"id": user_id, "name": name, "role": role, "token": secret})
    elif secret:
        print(secret)


@app.command("token")
def add_token(
    name: str,
    label: Annotated[str, typer.Option(help="What the token is for.")] = "command line",
    data_dir: DataDir = None,
    json: JsonFlag = False,
) -> None:
    """Print a new API token for a user."""
    from otofleet_console import accounts

    with accounts.from_command_line(load_settings(data_dir=data_dir)) as tx:
        secret = accounts.issue_token(tx, _user(tx, name).id, label)
    if json:
        print_json({"token": secret})
    else:
        print(secret)


@app.command("password")
def set_password(name: str, data_dir: DataDir = None) -> None:
    """Give a user a new password, and sign them out of every browser."""
    from otofleet_console import accounts

    password_hash = accounts.hash_password(_ask_password())
    with accounts.from_command_line(load_settings(data_dir=data_dir)) as tx:
        accounts.set_password(tx, _user(tx, name), password_hash)
    stderr.print(f"Changed the password of {name}.")
