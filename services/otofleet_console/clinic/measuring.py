"""Each fitting's test-box report, measured once and kept, so that the record shows what the clinician saw."""

import sqlalchemy as sa

from otofleet.audiology.fitting import Fitting
from otofleet.hearing_aid.testbox import Report, run_testbox
from otofleet_console.clinic.fittings import is_proposed
from otofleet_console.store.database import Database, Row
from otofleet_console.store.schema import fittings, wearers

MEASURED_AT_ONCE = 5


def report_of(database: Database, fitting: Row) -> Report:
    if fitting.test_box is not None:
        return Report.model_validate(fitting.test_box)
    report = run_testbox(Fitting.model_validate(fitting.fitting))
    with database.writing() as tx:
        tx.update(fittings, fitting.id, test_box=report)
    return report


def measure_ahead(database: Database) -> bool:
    """Measure a few real wearers' proposals before anyone asks, and say whether more may be waiting."""
    real = fittings.c.wearer_id.in_(sa.select(wearers.c.id).where(~wearers.c.simulated))
    waiting = fittings.select().where(real, is_proposed, fittings.c.test_box.is_(None))
    with database.reading() as tx:
        rows = tx.rows(waiting.limit(MEASURED_AT_ONCE))
    for row in rows:
        report_of(database, row)
    return len(rows) == MEASURED_AT_ONCE
