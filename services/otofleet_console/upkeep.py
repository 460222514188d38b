"""Work on the records that no request or message asks for."""

import sqlalchemy as sa

from otofleet.messages.device import hash_token
from otofleet_console import accounts
from otofleet_console.clinic import clips, self_fitting, triage
from otofleet_console.clinic.wearers import erase
from otofleet_console.fleet.identities import release, revoke
from otofleet_console.store.database import Database, Transaction
from otofleet_console.store.schema import devices, tokens, users, wearers


def enforce_revocations(tx: Transaction, revoked: set[str]) -> None:
    """Undo whatever an older copy of the database has brought back."""

    def revived(column: sa.Column[str]) -> sa.ColumnElement[bool]:
        rows = tx.rows(sa.select(column.table.c.id, column))
        return column.table.c.id.in_([row_id for row_id, digest in rows if digest in revoked])

    for wearer in tx.rows(wearers.select().where(revived(wearers.c.uid))):
        erase(tx, wearer)
    for wearer_id in tx.values(sa.select(devices.c.wearer_id).where(revived(devices.c.assignment))):
        release(tx, wearer_id)
    tx.run(wearers.update().where(revived(wearers.c.link_hash)).values(link_hash=None))
    revoke(tx, revived(devices.c.token_hash) | revived(devices.c.code_hash))
    accounts.revoke_tokens(tx, revived(tokens.c.hash))
    for user in tx.rows(users.select().where(users.c.password_hash.is_not(None))):
        if hash_token(user.password_hash) in revoked:
            accounts.set_password(tx, user, None)


def open_records(database: Database) -> bool:
    """Make the records fit to serve, and say whether anyone can sign in."""
    database.migrate()
    with database.writing() as tx:
        database.revocations.begin()
        enforce_revocations(tx, database.revocations.read())
        return tx.count(users) > 0


def tidy(database: Database) -> None:
    with database.reading() as tx:
        conditions = triage.find_conditions(tx)
    with database.writing() as tx:
        triage.keep_conditions(tx, conditions)
        clips.expire(tx)
        self_fitting.end_trials(tx, wearers.c.trial_until < tx.now)
        tx.run(tokens.delete().where(tokens.c.expires_at < tx.now))
