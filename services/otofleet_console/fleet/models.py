"""Which models the services run."""

import sqlalchemy as sa

from otofleet.bus import topics
from otofleet.messages.models import ActiveModels
from otofleet_console.fleet import desired
from otofleet_console.store.database import Transaction
from otofleet_console.store.schema import fleet, rollouts


def active(tx: Transaction) -> ActiveModels:
    shadow = sa.select(rollouts.c.model).where(rollouts.c.status == "shadow").scalar_subquery()
    columns = fleet.c["denoiser", "classifier", "clusters", "bypass_denoiser"]
    [row] = tx.rows(sa.select(*columns, shadow.label("shadow_denoiser")))
    return ActiveModels(**row._asdict())


def announce(tx: Transaction) -> None:
    tx.send(topics.ACTIVE_MODELS, active(tx))


def activate(tx: Transaction, kind: str, sha256: str | None) -> None:
    tx.run(fleet.update().values({kind: sha256}))
    announce(tx)


def bypass_denoiser(tx: Transaction, *, bypassed: bool) -> None:
    if tx.run(fleet.update().where(fleet.c.bypass_denoiser != bypassed).values(bypass_denoiser=bypassed)):
        announce(tx)
        desired.change(tx, sa.true())
