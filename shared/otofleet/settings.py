"""Settings that all services share. Each is read from a flag, else from `OTOFLEET_<NAME>`."""

from pathlib import Path

from pydantic import Field, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict

from otofleet.model_store import ModelStore


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="OTOFLEET_", env_ignore_empty=True, frozen=True, hide_input_in_errors=True
    )

    data_dir: Path = Path("otofleet-data")
    database_url: SecretStr | None = None
    revocation_log: Path | None = None
    demo: bool = False
    training_audio: Path | None = None

    host: str = "127.0.0.1"
    console_port: int = Field(default=8700, ge=0, le=65535)
    gateway_port: int = Field(default=8701, ge=0, le=65535)
    gateway_url: str | None = None
    metrics_host: str = "127.0.0.1"
    metrics_port: int = Field(default=8710, ge=0, le=65535)
    tls_certificate: Path | None = None
    tls_key: Path | None = None
    behind_proxy: bool = False

    kafka: str | None = None
    kafka_wait_s: float = Field(default=20, gt=0)
    kafka_tls: bool = False
    kafka_ca: Path | None = None
    kafka_username: str | None = None
    kafka_password: SecretStr | None = None
    topic_prefix: str = Field(default="", pattern=r"^[A-Za-z0-9._-]*$")
    audio_partitions: int = Field(default=2, ge=1, le=1024)
    gateways: int = Field(default=1, ge=1, le=1024)
    max_connections: int = Field(default=20_000, ge=1)
    gateway_index: int = Field(default=0, ge=0)

    tick_ms: float = Field(default=20, ge=1, le=200)
    audio_deadline_ms: float = Field(default=500, ge=20)
    max_chunks_per_record: int = Field(default=256, ge=1)

    @property
    def model_store(self) -> ModelStore:
        return ModelStore(self.data_dir / "models")
