"""The models that are on offer, and which of them the services run."""

import sqlalchemy as sa

from otofleet.bus import topics
from otofleet.classifying import Classifier
from otofleet.denoising.network import Network
from otofleet.denoising.safety import safety_problems
from otofleet.errors import InputError
from otofleet.messages.models import ActiveModels
from otofleet.messages.training import ModelKind, Scores
from otofleet.recommending import Recommender
from otofleet_console.errors import NotFoundError
from otofleet_console.fleet import desired
from otofleet_console.store.database import Transaction
from otofleet_console.store.schema import fleet, models, rollouts


def check(kind: ModelKind, content: bytes) -> None:
    """The one gate that every model passes before it is offered, whoever trained it."""
    if kind == "classifier":
        Classifier(content)
    elif kind == "clusters":
        Recommender(content)
    elif problems := safety_problems(Network(content)):
        raise InputError(f"the denoiser fails its safety checks: {'; '.join(problems)}")


def offer(tx: Transaction, kind: ModelKind, sha256: str, source: str, scores: Scores | None = None) -> None:
    row = {"sha256": sha256, "kind": kind, "source": source, "scores": scores, "created_at": tx.now}
    tx.run(tx.upsert(models).values(row).on_conflict_do_nothing())
    tx.audit("model.add", detail=f"{kind} {sha256[:12]} from {source}")


def check_offered(tx: Transaction, kind: ModelKind, sha256: str) -> None:
    if not tx.count(models, models.c.sha256 == sha256, models.c.kind == kind):
        raise NotFoundError(f"there is no {kind} model {sha256[:12]}")


def active(tx: Transaction) -> ActiveModels:
    shadow = sa.select(rollouts.c.model).where(rollouts.c.status == "shadow").scalar_subquery()
    columns = fleet.c["denoiser", "classifier", "clusters", "bypass_denoiser"]
    [row] = tx.rows(sa.select(*columns, shadow.label("shadow_denoiser")))
    return ActiveModels(**row._asdict())


def announce(tx: Transaction) -> None:
    tx.send(topics.ACTIVE_MODELS, active(tx))


def activate(tx: Transaction, kind: ModelKind, sha256: str | None) -> None:
    tx.run(fleet.update().values({kind: sha256}))
    announce(tx)


def bypass_denoiser(tx: Transaction, *, bypassed: bool) -> None:
    if tx.run(fleet.update().where(fleet.c.bypass_denoiser != bypassed).values(bypass_denoiser=bypassed)):
        announce(tx)
        desired.change(tx, sa.true())
