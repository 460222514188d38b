"""The tables. Times are seconds since 1970 in UTC. A change here needs a migration."""

from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)

metadata = MetaData(
    naming_convention={
        "ix": "ix_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "pk": "pk_%(table_name)s",
    }
)

_Json = JSON(none_as_null=True)


def _numbered(name: str, *columns: Column[Any]) -> Table:
    """A table whose ids are never reused."""
    number = Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True)
    return Table(name, metadata, number, *columns, sqlite_autoincrement=True)


def _required(name: str, kind: Any, default: Any = None, **options: Any) -> Column[Any]:
    return Column(name, kind, nullable=False, default=default, **options)


def _owner(name: str, table: str, *, primary_key: bool = False) -> Column[Any]:
    """A reference to the row that this one is deleted with."""
    key = ForeignKey(f"{table}.id", ondelete="CASCADE")
    return Column(name, BigInteger, key, nullable=False, primary_key=primary_key, index=not primary_key)


users = _numbered(
    "users",
    _required("name", Text, unique=True),
    _required("role", Text),
    Column("password_hash", Text),
    _required("disabled", Boolean, False),
    _required("created_at", Double),
)

tokens = _numbered(
    "tokens",
    _owner("user_id", "users"),
    _required("hash", Text, unique=True),
    _required("label", Text),
    _required("for_browser", Boolean),
    _required("created_at", Double),
    Column("expires_at", Double),
)

audit = _numbered(
    "audit",
    _required("at", Double),
    _required("actor", Text),
    _required("action", Text),
    Column("wearer_id", BigInteger, index=True),
    _required("detail", Text),
)

wearers = _numbered(
    "wearers",
    _required("uid", Text, unique=True),
    _required("name", Text),
    Column("reference", Text, unique=True),
    _required("search_text", Text, index=True),
    _required("simulated", Boolean, False),
    _required("revision", BigInteger, 1),
    Column("audiogram_id", BigInteger),
    Column("fitting_id", BigInteger),
    Column("link_hash", Text, unique=True),
    Column("self_fitting", _Json),
    Column("trial", _Json),
    Column("trial_until", Double),
    _required("created_at", Double),
)

audiograms = _numbered(
    "audiograms",
    _owner("wearer_id", "wearers"),
    _required("audiogram", _Json),
    _required("day", Text),
    Column("formula", Text),
    _required("gap_confirmed", Boolean, False),
    Column("ticket", BigInteger, unique=True),
    Column("asked_at", Double),
    Column("findings", _Json),
    Column("problem", Text),
    Column("corrections", _Json),
    _required("author", Text),
    _required("created_at", Double),
)

fittings = _numbered(
    "fittings",
    _owner("wearer_id", "wearers"),
    Column("audiogram_id", BigInteger, ForeignKey("audiograms.id", ondelete="CASCADE"), index=True),
    _required("status", Text),
    _required("origin", Text),
    _required("basis", _Json),
    _required("note", Text, ""),
    _required("author", Text),
    _required("created_at", Double),
    Column("approved_by", Text),
    Column("approved_at", Double),
    Column("confirmed_at", Double),
    Column("undone_at", Double),
    _required("fitting", _Json),
    Column("test_box", _Json),
)

alerts = Table(
    "alerts",
    metadata,
    _owner("wearer_id", "wearers", primary_key=True),
    Column("cause", Text, primary_key=True),
    _required("rank", Integer),
    _required("detail", Text),
    _required("raised_at", Double),
    _required("dismissed", Boolean, False),
)

usage_days = Table(
    "usage_days",
    metadata,
    _owner("wearer_id", "wearers", primary_key=True),
    Column("day", Integer, primary_key=True),
    *(_required(name, Double) for name in ("worn_s", "limiter_s", "whistle_s", "dose_pa2h")),
)

feedback = _numbered(
    "feedback",
    _owner("wearer_id", "wearers"),
    Column("rating", Integer),
    _required("wants_help", Boolean),
    _required("text", Text),
    _required("moment", _Json),
    Column("clip_until", Double),
    _required("created_at", Double),
)

clips = _numbered(
    "clips",
    _owner("wearer_id", "wearers"),
    Column("feedback_id", BigInteger),
    _required("training", Boolean),
    Column("full_scale_db_spl", Double),
    _required("created_at", Double),
    _required("wav", LargeBinary),
)

devices = _numbered(
    "devices",
    _required("label", Text),
    _required("group", Text, "", index=True),
    _required("search_text", Text),
    Column("simulation", Text, index=True),
    Column("wearer_id", BigInteger, ForeignKey("wearers.id", ondelete="SET NULL"), unique=True),
    Column("assignment", Text),
    Column("token_hash", Text, unique=True),
    Column("code_hash", Text, unique=True),
    Column("code_expires_at", Double),
    _required("created_at", Double),
    # What the server wants.
    _required("epoch", BigInteger, 1),
    _required("version", BigInteger, 1),
    Column("model", Text),
    Column("requests", _Json),
    # What the device last said. `seen_at` is when it last connected or left.
    Column("session_id", Text),
    Column("seen_at", Double),
    Column("boot_id", Text),
    Column("past_boots", _Json),
    _required("agent_version", Text, ""),
    _required("running_epoch", BigInteger, 0),
    _required("running_version", BigInteger, 0),
    Column("running_fitting_id", BigInteger),
    Column("running_model", Text),
    Column("refusal", Text),
    Column("model_refused", Text),
    Column("fault", Text),
    _required("undone", Boolean, False),
    _required("model_undone", Boolean, False),
    _required("automatic", Boolean, True),
    _required("muted", Boolean, False),
    Column("asked_consent", Integer),
    Column("program", Text),
    _required("volume_db", Double, 0.0),
    _required("consent", Integer, 0),
    Column("full_scale_db_spl", Double),
    Column("boot_usage", _Json),
    _required("usage_at", Double, 0.0),
    *(_required(name, Double, 0.0) for name in ("worn_s", "limiter_s", "whistle_s")),
    Column("tuning", _Json),
)

alarms = Table(
    "alarms",
    metadata,
    _owner("device_id", "devices", primary_key=True),
    Column("cause", Text, primary_key=True),
    _required("detail", Text),
    _required("raised_at", Double),
    Column("acknowledged_by", Text),
)

models = Table(
    "models",
    metadata,
    Column("sha256", Text, primary_key=True),
    _required("kind", Text),
    _required("source", Text),
    Column("scores", _Json),
    _required("created_at", Double),
)

# One row. A model of None is the one that shipped.
fleet = Table(
    "fleet",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("denoiser", Text),
    Column("classifier", Text),
    Column("clusters", Text),
    _required("bypass_denoiser", Boolean),
)

rollouts = _numbered(
    "rollouts",
    _required("model", Text),
    Column("previous_model", Text),
    _required("plan", _Json),
    _required("status", Text),
    _required("stage", Integer, 0),
    _required("shadow", _Json),
    _required("reason", Text, ""),
    _required("author", Text),
    _required("created_at", Double),
    _required("changed_at", Double),
)

# `device_id` is no foreign key, so that a device deleted during a rollout still counts.
exposures = Table(
    "exposures",
    metadata,
    _owner("rollout_id", "rollouts", primary_key=True),
    Column("device_id", BigInteger, primary_key=True),
    _required("stage", Integer),
    Column("previous_model", Text),
    _required("started_at", Double),
    Column("ended_at", Double),
    Column("failure", Text),
    _required("was_undone", Boolean),
    *(_required(name, Double) for name in ("worn_s", "limiter_s", "whistle_s")),
)

jobs = _numbered(
    "jobs",
    _required("key", Text, unique=True),
    _required("kind", Text),
    _required("status", Text),
    _required("progress", Double, 0.0),
    _required("message", Text, ""),
    _required("examples", Integer),
    _required("sources", _Json),
    _required("steps", Integer),
    Column("base_model", Text),
    Column("model", Text),
    Column("scores", _Json),
    _required("author", Text),
    _required("created_at", Double),
    _required("changed_at", Double),
)
