"""Everything that is held about one wearer, as a ZIP file."""

import io
import zipfile
from typing import Any

import sqlalchemy as sa
from pydantic_core import to_json

from otofleet.audiogram_files.export import to_csv, to_fhir
from otofleet.audiology.audiogram import Audiogram
from otofleet_console.store import schema
from otofleet_console.store.database import Row, Transaction

_OWNED = ("audiograms", "fittings", "feedback", "alerts", "usage_days", "clips", "devices", "audit")
_INTERNAL = {"token_hash", "code_hash", "link_hash", "uid", "ticket", "session_id", "search_text", "wav"}


def _shown(row: Row) -> dict[str, Any]:
    return {name: value for name, value in row._asdict().items() if name not in _INTERNAL}


def export_wearer(tx: Transaction, wearer_id: int) -> bytes:
    wearer = tx.get(schema.wearers, wearer_id)
    tables = [schema.metadata.tables[name] for name in _OWNED]
    rows = {
        table.name: tx.rows(
            sa.select(table).where(table.c.wearer_id == wearer_id).order_by(*table.primary_key)
        )
        for table in tables
    }
    record = {"v": 1, "wearer": _shown(wearer)} | {name: list(map(_shown, own)) for name, own in rows.items()}
    tests = [Audiogram(id=wearer.reference or wearer.name, **row.audiogram) for row in rows["audiograms"]]
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("record.json", to_json(record, indent=1))
        archive.writestr("audiograms.csv", to_csv(tests).encode("utf-8-sig"))
        archive.writestr("audiograms.fhir.json", to_json(to_fhir(tests), indent=1))
        for clip in rows["clips"]:
            archive.writestr(f"clips/{clip.id}.wav", clip.wav)
    return content.getvalue()
