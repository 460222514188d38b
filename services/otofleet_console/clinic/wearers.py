"""Adding, changing and erasing wearers."""

import secrets
from collections.abc import Collection, Sequence
from typing import Any

import sqlalchemy as sa

from otofleet_console.errors import ConflictError
from otofleet_console.fields import folded
from otofleet_console.fleet.identities import release
from otofleet_console.store.database import Row, Transaction
from otofleet_console.store.schema import wearers


def _naming(name: str, reference: str | None) -> dict[str, Any]:
    return {"name": name, "reference": reference or None, "search_text": folded(name, reference)}


def add(tx: Transaction, people: Sequence[tuple[str, str | None]], *, simulated: bool = False) -> list[int]:
    """Each person is a name and the clinic's own record number, if there is one."""
    _check_unused(tx, [reference for _, reference in people if reference])
    rows = [_naming(*person) | {"uid": secrets.token_hex(32), "simulated": simulated} for person in people]
    return tx.add(wearers, rows)


def _check_unused(tx: Transaction, references: Sequence[str]) -> None:
    if references and (owner := tx.value(sa.select(wearers.c.id).where(wearers.c.reference.in_(references)))):
        raise ConflictError(f"wearer {owner} already has that record number")


def rename(tx: Transaction, wearer: Row, name: str, reference: str | None) -> None:
    if reference and reference != wearer.reference:
        _check_unused(tx, [reference])
    tx.update(wearers, wearer.id, revision=wearer.revision + 1, **_naming(name, reference))


def as_seen(tx: Transaction, wearer_id: int, revision: int) -> Row:
    """The wearer, if nobody has changed the record since the editor loaded `revision`."""
    wearer = tx.get(wearers, wearer_id)
    if wearer.revision != revision:
        raise ConflictError("this record changed after you opened it; reload it and make your change again")
    return wearer


def revise(tx: Transaction, wearer_ids: Collection[int]) -> None:
    tx.run(wearers.update().where(wearers.c.id.in_(wearer_ids)).values(revision=wearers.c.revision + 1))


def erase(tx: Transaction, wearer: Row) -> None:
    """Delete all that is known of a wearer. The audit trail keeps their number and nothing else."""
    release(tx, wearer.id)
    tx.run(wearers.delete().where(wearers.c.id == wearer.id))
    tx.revoke([wearer.uid])
    tx.audit("wearer.erase", wearer.id)
    tx.needs_scrub = True
