"""The first tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

_NUMBER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "audit",
        sa.Column("id", _NUMBER, nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("wearer_id", sa.BigInteger(), nullable=True),
        sa.Column("detail", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_audit")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_audit_wearer_id"), "audit", ["wearer_id"], unique=False)
    op.create_table(
        "fleet",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("denoiser", sa.Text(), nullable=True),
        sa.Column("classifier", sa.Text(), nullable=True),
        sa.Column("clusters", sa.Text(), nullable=True),
        sa.Column("bypass_denoiser", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_fleet")),
    )
    op.create_table(
        "jobs",
        sa.Column("id", _NUMBER, nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("progress", sa.Double(), nullable=False),
        sa.Column("message", sa.Text(), nullable=False),
        sa.Column("examples", sa.Integer(), nullable=False),
        sa.Column("sources", sa.JSON(), nullable=False),
        sa.Column("steps", sa.Integer(), nullable=False),
        sa.Column("base_model", sa.Text(), nullable=True),
        sa.Column("model", sa.Text(), nullable=True),
        sa.Column("scores", sa.JSON(), nullable=True),
        sa.Column("author", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("changed_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_jobs")),
        sa.UniqueConstraint("key", name=op.f("uq_jobs_key")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "models",
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("scores", sa.JSON(), nullable=True),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("sha256", name=op.f("pk_models")),
    )
    op.create_table(
        "rollouts",
        sa.Column("id", _NUMBER, nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("previous_model", sa.Text(), nullable=True),
        sa.Column("plan", sa.JSON(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("stage", sa.Integer(), nullable=False),
        sa.Column("shadow", sa.JSON(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("author", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("changed_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_rollouts")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "users",
        sa.Column("id", _NUMBER, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("password_hash", sa.Text(), nullable=True),
        sa.Column("disabled", sa.Boolean(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_users")),
        sa.UniqueConstraint("name", name=op.f("uq_users_name")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "wearers",
        sa.Column("id", _NUMBER, nullable=False),
        sa.Column("uid", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("reference", sa.Text(), nullable=True),
        sa.Column("search_text", sa.Text(), nullable=False),
        sa.Column("simulated", sa.Boolean(), nullable=False),
        sa.Column("revision", sa.BigInteger(), nullable=False),
        sa.Column("audiogram_id", sa.BigInteger(), nullable=True),
        sa.Column("fitting_id", sa.BigInteger(), nullable=True),
        sa.Column("link_hash", sa.Text(), nullable=True),
        sa.Column("self_fitting", sa.JSON(), nullable=True),
        sa.Column("trial", sa.JSON(), nullable=True),
        sa.Column("trial_until", sa.Double(), nullable=True),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_wearers")),
        sa.UniqueConstraint("link_hash", name=op.f("uq_wearers_link_hash")),
        sa.UniqueConstraint("reference", name=op.f("uq_wearers_reference")),
        sa.UniqueConstraint("uid", name=op.f("uq_wearers_uid")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_wearers_search_text"), "wearers", ["search_text"], unique=False)
    op.create_table(
        "alerts",
        sa.Column("wearer_id", sa.BigInteger(), nullable=False),
        sa.Column("cause", sa.Text(), nullable=False),
        sa.Column("rank", sa.Integer(), nullable=False),
        sa.Column("detail", sa.Text(), nullable=False),
        sa.Column("raised_at", sa.Double(), nullable=False),
        sa.Column("dismissed", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(
            ["wearer_id"], ["wearers.id"], name=op.f("fk_alerts_wearer_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("wearer_id", "cause", name=op.f("pk_alerts")),
    )
    op.create_table(
        "audiograms",
        sa.Column("id", _NUMBER, nullable=False),
        sa.Column("wearer_id", sa.BigInteger(), nullable=False),
        sa.Column("audiogram", sa.JSON(), nullable=False),
        sa.Column("day", sa.Text(), nullable=False),
        sa.Column("formula", sa.Text(), nullable=True),
        sa.Column("gap_confirmed", sa.Boolean(), nullable=False),
        sa.Column("ticket", sa.BigInteger(), nullable=True),
        sa.Column("asked_at", sa.Double(), nullable=True),
        sa.Column("findings", sa.JSON(), nullable=True),
        sa.Column("problem", sa.Text(), nullable=True),
        sa.Column("corrections", sa.JSON(), nullable=True),
        sa.Column("author", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["wearer_id"], ["wearers.id"], name=op.f("fk_audiograms_wearer_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_audiograms")),
        sa.UniqueConstraint("ticket", name=op.f("uq_audiograms_ticket")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_audiograms_wearer_id"), "audiograms", ["wearer_id"], unique=False)
    op.create_table(
        "clips",
        sa.Column("id", _NUMBER, nullable=False),
        sa.Column("wearer_id", sa.BigInteger(), nullable=False),
        sa.Column("feedback_id", sa.BigInteger(), nullable=True),
        sa.Column("training", sa.Boolean(), nullable=False),
        sa.Column("full_scale_db_spl", sa.Double(), nullable=True),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("wav", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["wearer_id"], ["wearers.id"], name=op.f("fk_clips_wearer_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_clips")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_clips_wearer_id"), "clips", ["wearer_id"], unique=False)
    op.create_table(
        "devices",
        sa.Column("id", _NUMBER, nullable=False),
        sa.Column("label", sa.Text(), nullable=False),
        sa.Column("group", sa.Text(), nullable=False),
        sa.Column("search_text", sa.Text(), nullable=False),
        sa.Column("simulation", sa.Text(), nullable=True),
        sa.Column("wearer_id", sa.BigInteger(), nullable=True),
        sa.Column("assignment", sa.Text(), nullable=True),
        sa.Column("token_hash", sa.Text(), nullable=True),
        sa.Column("code_hash", sa.Text(), nullable=True),
        sa.Column("code_expires_at", sa.Double(), nullable=True),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("epoch", sa.BigInteger(), nullable=False),
        sa.Column("version", sa.BigInteger(), nullable=False),
        sa.Column("model", sa.Text(), nullable=True),
        sa.Column("requests", sa.JSON(), nullable=True),
        sa.Column("session_id", sa.Text(), nullable=True),
        sa.Column("seen_at", sa.Double(), nullable=True),
        sa.Column("boot_id", sa.Text(), nullable=True),
        sa.Column("past_boots", sa.JSON(), nullable=True),
        sa.Column("agent_version", sa.Text(), nullable=False),
        sa.Column("running_epoch", sa.BigInteger(), nullable=False),
        sa.Column("running_version", sa.BigInteger(), nullable=False),
        sa.Column("running_fitting_id", sa.BigInteger(), nullable=True),
        sa.Column("running_model", sa.Text(), nullable=True),
        sa.Column("refusal", sa.Text(), nullable=True),
        sa.Column("model_refused", sa.Text(), nullable=True),
        sa.Column("fault", sa.Text(), nullable=True),
        sa.Column("undone", sa.Boolean(), nullable=False),
        sa.Column("model_undone", sa.Boolean(), nullable=False),
        sa.Column("automatic", sa.Boolean(), nullable=False),
        sa.Column("muted", sa.Boolean(), nullable=False),
        sa.Column("asked_consent", sa.Integer(), nullable=True),
        sa.Column("program", sa.Text(), nullable=True),
        sa.Column("volume_db", sa.Double(), nullable=False),
        sa.Column("consent", sa.Integer(), nullable=False),
        sa.Column("full_scale_db_spl", sa.Double(), nullable=True),
        sa.Column("boot_usage", sa.JSON(), nullable=True),
        sa.Column("usage_at", sa.Double(), nullable=False),
        sa.Column("worn_s", sa.Double(), nullable=False),
        sa.Column("limiter_s", sa.Double(), nullable=False),
        sa.Column("whistle_s", sa.Double(), nullable=False),
        sa.Column("tuning", sa.JSON(), nullable=True),
        sa.ForeignKeyConstraint(
            ["wearer_id"], ["wearers.id"], name=op.f("fk_devices_wearer_id"), ondelete="SET NULL"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_devices")),
        sa.UniqueConstraint("code_hash", name=op.f("uq_devices_code_hash")),
        sa.UniqueConstraint("token_hash", name=op.f("uq_devices_token_hash")),
        sa.UniqueConstraint("wearer_id", name=op.f("uq_devices_wearer_id")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_devices_group"), "devices", ["group"], unique=False)
    op.create_index(op.f("ix_devices_simulation"), "devices", ["simulation"], unique=False)
    op.create_table(
        "exposures",
        sa.Column("rollout_id", sa.BigInteger(), nullable=False),
        sa.Column("device_id", sa.BigInteger(), nullable=False),
        sa.Column("stage", sa.Integer(), nullable=False),
        sa.Column("previous_model", sa.Text(), nullable=True),
        sa.Column("started_at", sa.Double(), nullable=False),
        sa.Column("ended_at", sa.Double(), nullable=True),
        sa.Column("failure", sa.Text(), nullable=True),
        sa.Column("was_undone", sa.Boolean(), nullable=False),
        sa.Column("worn_s", sa.Double(), nullable=False),
        sa.Column("limiter_s", sa.Double(), nullable=False),
        sa.Column("whistle_s", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["rollout_id"], ["rollouts.id"], name=op.f("fk_exposures_rollout_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("rollout_id", "device_id", name=op.f("pk_exposures")),
    )
    op.create_table(
        "feedback",
        sa.Column("id", _NUMBER, nullable=False),
        sa.Column("wearer_id", sa.BigInteger(), nullable=False),
        sa.Column("rating", sa.Integer(), nullable=True),
        sa.Column("wants_help", sa.Boolean(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("moment", sa.JSON(), nullable=False),
        sa.Column("clip_until", sa.Double(), nullable=True),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["wearer_id"], ["wearers.id"], name=op.f("fk_feedback_wearer_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_feedback")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_feedback_wearer_id"), "feedback", ["wearer_id"], unique=False)
    op.create_table(
        "tokens",
        sa.Column("id", _NUMBER, nullable=False),
        sa.Column("user_id", sa.BigInteger(), nullable=False),
        sa.Column("hash", sa.Text(), nullable=False),
        sa.Column("label", sa.Text(), nullable=False),
        sa.Column("for_browser", sa.Boolean(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("expires_at", sa.Double(), nullable=True),
        sa.ForeignKeyConstraint(
            ["user_id"], ["users.id"], name=op.f("fk_tokens_user_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_tokens")),
        sa.UniqueConstraint("hash", name=op.f("uq_tokens_hash")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_tokens_user_id"), "tokens", ["user_id"], unique=False)
    op.create_table(
        "usage_days",
        sa.Column("wearer_id", sa.BigInteger(), nullable=False),
        sa.Column("day", sa.Integer(), nullable=False),
        sa.Column("worn_s", sa.Double(), nullable=False),
        sa.Column("limiter_s", sa.Double(), nullable=False),
        sa.Column("whistle_s", sa.Double(), nullable=False),
        sa.Column("dose_pa2h", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["wearer_id"], ["wearers.id"], name=op.f("fk_usage_days_wearer_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("wearer_id", "day", name=op.f("pk_usage_days")),
    )
    op.create_table(
        "alarms",
        sa.Column("device_id", sa.BigInteger(), nullable=False),
        sa.Column("cause", sa.Text(), nullable=False),
        sa.Column("detail", sa.Text(), nullable=False),
        sa.Column("raised_at", sa.Double(), nullable=False),
        sa.Column("acknowledged_by", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(
            ["device_id"], ["devices.id"], name=op.f("fk_alarms_device_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("device_id", "cause", name=op.f("pk_alarms")),
    )
    op.create_table(
        "fittings",
        sa.Column("id", _NUMBER, nullable=False),
        sa.Column("wearer_id", sa.BigInteger(), nullable=False),
        sa.Column("audiogram_id", sa.BigInteger(), nullable=True),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("origin", sa.Text(), nullable=False),
        sa.Column("basis", sa.JSON(), nullable=False),
        sa.Column("note", sa.Text(), nullable=False),
        sa.Column("author", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("approved_by", sa.Text(), nullable=True),
        sa.Column("approved_at", sa.Double(), nullable=True),
        sa.Column("confirmed_at", sa.Double(), nullable=True),
        sa.Column("undone_at", sa.Double(), nullable=True),
        sa.Column("fitting", sa.JSON(), nullable=False),
        sa.Column("test_box", sa.JSON(), nullable=True),
        sa.ForeignKeyConstraint(
            ["audiogram_id"], ["audiograms.id"], name=op.f("fk_fittings_audiogram_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["wearer_id"], ["wearers.id"], name=op.f("fk_fittings_wearer_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_fittings")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_fittings_audiogram_id"), "fittings", ["audiogram_id"], unique=False)
    op.create_index(op.f("ix_fittings_wearer_id"), "fittings", ["wearer_id"], unique=False)
    op.execute("INSERT INTO fleet (id, bypass_denoiser) VALUES (1, false)")
