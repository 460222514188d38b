"""What a device wears, and every rule for changing it. Storage and the test box are passed in."""

import secrets
from collections.abc import Callable
from importlib.metadata import version
from typing import Any, Literal

from otofleet.audiology.fitting import Fitting, ProgramName
from otofleet.dsp.scene import Scene
from otofleet.messages.device import Consent, Count, Desired, Reported, Request, Sha256, Usage, VolumeDb
from otofleet.values import Value

AGENT_VERSION = version("otofleet")
_MAX_REASON_LENGTH = 300


class Preset(Value):
    """An approved fitting under its id. With no fitting the device adds no gain."""

    id: Count | None = None
    fitting: Fitting | None = None

    def is_tuning_of(self, other: "Preset") -> bool:
        """A restored server may use an id again, so the ears are compared too."""
        mine, theirs = self.fitting, other.fitting
        if mine is None or theirs is None:
            return mine is theirs
        return (self.id, mine.left, mine.right) == (other.id, theirs.left, theirs.right)


class Saved(Value):
    """Everything that outlasts a power cut. A model of None is the one that shipped."""

    v: Literal[1] = 1
    epoch: Count = 0
    version: Count = 0
    last_request: Count = 0
    refusal: str | None = None

    preset: Preset = Preset()
    previous_preset: Preset = Preset()
    preset_undone: bool = False

    wanted_model: Sha256 | None = None
    model: Sha256 | None = None
    previous_model: Sha256 | None = None
    model_undone: bool = False
    model_refusal: str | None = None
    bypass_denoiser: bool = False

    last_change: Literal["preset", "model"] | None = None
    volume_db: VolumeDb = 0
    muted: bool = False
    program: ProgramName | Literal["auto"] = "auto"
    play_returned: bool = False
    consent: Consent = Consent.NOTHING
    asked_consent: Consent | None = None

    @property
    def worn_preset(self) -> Preset:
        return self.previous_preset if self.preset_undone else self.preset

    @property
    def worn_model(self) -> str | None:
        return self.previous_model if self.model_undone else self.model

    @property
    def model_is_due(self) -> bool:
        """Whether `wanted_model` still has to be fetched and tested."""
        return self.wanted_model != self.model and self.model_refusal is None

    def but(self, **changes: Any) -> "Saved":
        return self.model_copy(update=changes)


class DeviceState:
    """`check` gives the reason why a fitting may not be worn, or None. `on_change` hears of each new `Saved`.

    The attributes after `saved` are observations. Whoever makes the sound keeps them up to date.
    """

    def __init__(
        self,
        saved: Saved,
        *,
        check: Callable[[Fitting], str | None],
        on_change: Callable[[Saved], None] = lambda saved: None,
    ) -> None:
        self._check = check
        self._on_change = on_change
        self._boot_id = secrets.token_hex(8)
        self.saved = saved
        self.scene_program: ProgramName = "quiet"
        self.full_scale_db_spl: float | None = None
        self.usage: Usage | None = None
        self.scene: Scene | None = None
        self.fault: str | None = None

    @property
    def program(self) -> ProgramName:
        return self.scene_program if self.saved.program == "auto" else self.saved.program

    def is_news(self, desired: Desired) -> bool:
        return (desired.epoch, desired.version) > (self.saved.epoch, self.saved.version)

    def apply(self, desired: Desired) -> bool:
        """Follow the server in one step. True if the wearer asked for a clip and consents to one."""
        if not self.is_news(desired):
            return False
        saved = self.saved.but(
            epoch=desired.epoch, version=desired.version, bypass_denoiser=desired.bypass_denoiser
        )
        # Requests come first: a wearer's undo is about what they heard, not about what arrives with it.
        clip = False
        for request in sorted(desired.requests, key=lambda request: request.number):
            if request.number > saved.last_request:
                saved, clip = _with_request(saved, request), clip or request.clip
        saved = self._with_preset(saved, Preset(id=desired.fitting_id, fitting=desired.fitting))
        if desired.model != saved.wanted_model:
            saved = saved.but(wanted_model=desired.model, model_refusal=None)
        self._keep(saved)
        return clip and saved.consent >= Consent.CLIPS

    def _with_preset(self, saved: Saved, preset: Preset) -> Saved:
        if preset.fitting is None:  # the device may have changed hands, so no undo leads back
            return saved.but(preset=Preset(), previous_preset=Preset(), preset_undone=False, refusal=None)
        if preset != saved.preset and (reason := self._check(preset.fitting)):
            return saved.but(refusal=reason[:_MAX_REASON_LENGTH])
        if preset.is_tuning_of(saved.preset):
            return saved.but(preset=preset, refusal=None)
        return saved.but(
            preset=preset,
            previous_preset=saved.worn_preset,
            preset_undone=False,
            last_change="preset",
            refusal=None,
            volume_db=min(saved.volume_db, 0.0),  # extra volume must not pile up on a louder fitting
        )

    def accept_model(self) -> None:
        """Start using `wanted_model`, which passed its self-test. No undo leads back from a rollback."""
        saved = self.saved
        rolls_back = saved.wanted_model in (None, saved.previous_model)
        self._keep(
            saved.but(
                model=saved.wanted_model,
                previous_model=None if rolls_back else saved.worn_model,
                model_undone=False,
                last_change="preset" if rolls_back else "model",
            )
        )

    def refuse_model(self, reason: str) -> None:
        """Stay with the present model until the server wants another than `wanted_model`."""
        self._keep(self.saved.but(model_refusal=reason[:_MAX_REASON_LENGTH]))

    def revert_model(self, reason: str) -> None:
        """Go back from a model that failed in use: to the one before, and from there to the shipped one."""
        saved = self.saved
        self._keep(
            saved.but(
                model=None if saved.model_undone else saved.previous_model,
                previous_model=None,
                model_undone=False,
                model_refusal=reason[:_MAX_REASON_LENGTH],
                last_change=None if saved.last_change == "model" else saved.last_change,
            )
        )

    def adjust(self, *, consent: Consent | None = None, **controls: Any) -> None:
        """An action on the device itself, which alone may raise consent. See `Saved` for the controls."""
        if consent is not None:
            controls |= {"consent": consent, "asked_consent": None}
        self._keep(Saved.model_validate(dict(self.saved) | controls))

    def forget_server(self) -> None:
        """A new pairing may mean a new wearer, who has given no consent and must not get the old gains."""
        self._keep(Saved(volume_db=min(self.saved.volume_db, 0.0), muted=self.saved.muted))

    def undo(self) -> bool:
        """Go back from the last new fitting or model. False if there is nothing to go back from."""
        return self._keep(_undone(self.saved))

    def redo(self) -> bool:
        return self._keep(self.saved.but(preset_undone=False, model_undone=False))

    def _keep(self, saved: Saved) -> bool:
        changed = saved != self.saved
        if changed:
            self.saved = saved
            self._on_change(saved)
        return changed

    def reported(self) -> Reported:
        """Without consent to statistics this tells nothing of the wearer's surroundings or day."""
        saved = self.saved
        shares = saved.consent >= Consent.STATISTICS
        return Reported(
            boot_id=self._boot_id,
            agent_version=AGENT_VERSION,
            epoch=saved.epoch,
            version=saved.version,
            refusal=saved.refusal or saved.model_refusal,
            fitting_id=saved.worn_preset.id,
            undone=saved.preset_undone,
            model=saved.worn_model,
            model_undone=saved.model_undone,
            model_refused=saved.wanted_model if saved.model_refusal else None,
            program=self.program if shares or saved.program != "auto" else "quiet",
            automatic=saved.program == "auto",
            volume_db=saved.volume_db,
            muted=saved.muted,
            consent=saved.consent,
            asked_consent=saved.asked_consent,
            full_scale_db_spl=self.full_scale_db_spl,
            fault=self.fault,
            usage=self.usage if shares else None,
            scene=self.scene if shares else None,
        )


def _undone(saved: Saved) -> Saved:
    if saved.last_change == "model":
        return saved.but(model_undone=True)
    if saved.last_change == "preset" and saved.preset.fitting is not None:
        return saved.but(preset_undone=True)
    return saved


def _with_request(saved: Saved, request: Request) -> Saved:
    saved = saved.but(last_request=request.number)
    if request.volume_db is not None:
        saved = saved.but(volume_db=request.volume_db)
    if request.program is not None:
        saved = saved.but(program=request.program)
    if request.consent is not None:
        raises = request.consent > saved.consent
        saved = saved.but(
            consent=min(saved.consent, request.consent), asked_consent=request.consent if raises else None
        )
    return _undone(saved) if request.undo else saved
