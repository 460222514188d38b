"""From a stored audiogram to its findings and a proposed fitting.

An audiogram that awaits its answer has a `ticket`, and is sent again until the answer comes. The bus knows it
by that random number, so a repeated answer finds nothing, and one from before a restore finds nobody else.
"""

import secrets
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from otofleet.audiology.audiogram import Audiogram
from otofleet.audiology.findings import Finding
from otofleet.audiology.flags import FLAG_TEXT, REFERRAL_FLAGS
from otofleet.bus import topics
from otofleet.errors import InputError
from otofleet.messages.clinical import Assessment, Proposal
from otofleet_console.clinic import fittings, triage
from otofleet_console.clinic.wearers import revise
from otofleet_console.errors import ConflictError
from otofleet_console.store.database import Row, Transaction
from otofleet_console.store.schema import audiograms, wearers

REPEATED_AT_ONCE = 1000

_earlier = audiograms.alias("earlier")
_PREVIOUS = (
    sa.select(_earlier.c.audiogram)
    .where(_earlier.c.wearer_id == audiograms.c.wearer_id)
    .where(sa.tuple_(_earlier.c.day, _earlier.c.id) < sa.tuple_(audiograms.c.day, audiograms.c.id))
    .order_by(_earlier.c.day.desc(), _earlier.c.id.desc())
    .limit(1)
    .scalar_subquery()
)
_NEWEST = (
    sa.select(audiograms.c.id)
    .where(audiograms.c.wearer_id == wearers.c.id)
    .order_by(audiograms.c.day.desc(), audiograms.c.id.desc())
    .limit(1)
    .scalar_subquery()
)


def _new_ticket() -> int:
    return secrets.randbits(53)


def add(tx: Transaction, tests: Sequence[tuple[int, Audiogram]], formula: str | None = None) -> list[int]:
    """Store each wearer's audiogram and ask for its assessment. One that they already have is skipped."""
    wearer_ids = {wearer_id for wearer_id, _ in tests}
    known = defaultdict(list)
    for row in tx.rows(audiograms.select().where(audiograms.c.wearer_id.in_(wearer_ids))):
        known[row.wearer_id].append(row.audiogram)
    today = datetime.fromtimestamp(tx.now, UTC).date()
    rows: list[dict[str, Any]] = []
    for wearer_id, audiogram in tests:
        if audiogram.tested_on and (audiogram.tested_on - today).days > 1:
            raise InputError("an audiogram's test date is in the future")
        content = audiogram.model_dump(mode="json", exclude={"id"}, exclude_defaults=True)
        if content not in known[wearer_id]:
            known[wearer_id].append(content)
            row = {"wearer_id": wearer_id, "audiogram": content, "day": str(audiogram.tested_on or today)}
            rows.append(row | {"formula": formula, "ticket": _new_ticket(), "author": tx.actor})
    ids = tx.add(audiograms, rows)
    changed = {row["wearer_id"] for row in rows}
    tx.run(wearers.update().where(wearers.c.id.in_(changed)).values(audiogram_id=_NEWEST))
    revise(tx, changed)
    _ask(tx, ids)
    # An older test that arrives late gives the newest one something to be compared with.
    newest = sa.select(wearers.c.audiogram_id).where(
        wearers.c.id.in_(changed), wearers.c.audiogram_id.not_in(ids)
    )
    for audiogram_id in tx.values(newest):
        reassess(tx, audiogram_id)
    return ids


def reassess(tx: Transaction, audiogram_id: int) -> None:
    """Refresh the findings. A proposal follows only for an audiogram that has none."""
    tx.update(audiograms, audiogram_id, ticket=_new_ticket())
    _ask(tx, [audiogram_id])


def propose_anew(tx: Transaction, audiogram_id: int, formula: str | None, *, gap_confirmed: bool) -> None:
    tx.update(
        audiograms, audiogram_id, findings=None, problem=None, formula=formula, gap_confirmed=gap_confirmed
    )
    reassess(tx, audiogram_id)


def remove(tx: Transaction, audiogram: Row) -> None:
    """Take back a test that was entered by mistake, with the proposals made from it."""
    if fittings.approved_from(tx, audiogram.id):
        raise ConflictError("an approved fitting rests on this audiogram, so it stays in the record")
    was_newest = tx.get(wearers, audiogram.wearer_id).audiogram_id == audiogram.id
    tx.run(audiograms.delete().where(audiograms.c.id == audiogram.id))
    tx.update(wearers, audiogram.wearer_id, audiogram_id=_NEWEST, revision=wearers.c.revision + 1)
    if newest := tx.get(wearers, audiogram.wearer_id).audiogram_id:
        if was_newest and not fittings.approved_from(tx, newest):
            tx.update(audiograms, newest, findings=None)  # so that its answer brings a proposal
        reassess(tx, newest)
    triage.clear(tx, "referral", [audiogram.wearer_id])
    if not fittings.proposal_of(tx, audiogram.wearer_id):
        triage.clear(tx, "review", [audiogram.wearer_id])


def ask_again(tx: Transaction, patience_s: float) -> None:
    overdue = audiograms.c.ticket >= 0, audiograms.c.asked_at < tx.now - patience_s
    oldest = sa.select(audiograms.c.id).where(*overdue).order_by(audiograms.c.asked_at)
    _ask(tx, tx.values(oldest.limit(REPEATED_AT_ONCE)))


def _ask(tx: Transaction, ids: Sequence[int]) -> None:
    if not ids:
        return
    tx.run(audiograms.update().where(audiograms.c.id.in_(ids)).values(asked_at=tx.now))
    columns = *audiograms.c["ticket", "audiogram", "formula", "gap_confirmed"], _PREVIOUS.label("previous")
    for row in tx.rows(sa.select(*columns).where(audiograms.c.id.in_(ids)).order_by(audiograms.c.id)):
        values = row._asdict()
        tx.send(topics.AUDIOGRAMS, Assessment(audiogram_id=values.pop("ticket"), **values))


def take(tx: Transaction, proposals: Sequence[Proposal]) -> None:
    """Store the answers. Only a wearer's newest audiogram leads to a fitting or a referral."""
    answers = {proposal.audiogram_id: proposal for proposal in proposals}
    rows = tx.rows(
        sa.select(
            *audiograms.c["id", "ticket", "wearer_id", "findings"],
            wearers.c.simulated,
            wearers.c.audiogram_id.label("newest"),
        )
        .join_from(audiograms, wearers)
        .where(audiograms.c.ticket.in_(answers))
    )
    answered = [(row, answers[row.ticket]) for row in rows]
    tx.update_each(
        audiograms,
        {row.id: {"ticket": None, "findings": p.findings, "problem": p.problem} for row, p in answered},
    )
    for row in rows:
        if not row.simulated:
            tx.audit("audiogram.assess", row.wearer_id, f"audiogram {row.id}")
    newest = [(row, proposal) for row, proposal in answered if row.id == row.newest]
    referrals = {row.wearer_id: _referral(proposal.findings) for row, proposal in newest}
    triage.flag(tx, "referral", {wearer_id: reason for wearer_id, reason in referrals.items() if reason})
    wanted = [(row, proposal) for row, proposal in newest if row.findings is None]
    problems = {
        row.wearer_id: f"No fitting was proposed: {p.problem}" for row, p in wanted if not p.recommendation
    }
    fittings.withdraw_proposals(tx, problems)
    triage.flag(tx, "review", problems)
    drafts = [
        fittings.Draft(
            row.wearer_id, row.id, "recommender", made.fitting, made.model_dump(exclude={"fitting"})
        )
        for row, proposal in wanted
        if (made := proposal.recommendation)
    ]
    fittings.propose(tx, drafts)


def _referral(findings: Sequence[Finding]) -> str:
    signs = {f.ear: [FLAG_TEXT[flag] for flag in f.flags if flag in REFERRAL_FLAGS] for f in findings}
    return " ".join(f"{ear.capitalize()} ear: {'; '.join(texts)}." for ear, texts in signs.items() if texts)
