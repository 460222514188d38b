"""A fitting: everything that a device needs to make sound for one wearer."""

from typing import Annotated, Literal, Self, TypeAlias

from pydantic import Field

from otofleet.values import Value

FREQUENCIES_HZ = (
    125, 160, 200, 250, 315, 400, 500, 630, 800, 1000, 1250, 1600, 2000, 2500, 3150, 4000, 5000, 6300, 8000
)  # fmt: skip
LEVELS_DB_SPL = (50, 55, 60, 65, 70, 80, 90)
DEVICE_CEILING_DB_SPL = 111.0

ProgramName: TypeAlias = Literal["quiet", "speech_in_noise", "noise"]

_PER_FREQUENCY = Field(min_length=len(FREQUENCIES_HZ), max_length=len(FREQUENCIES_HZ))
_Gains: TypeAlias = Annotated[tuple[Annotated[float, Field(ge=-20, le=80)], ...], _PER_FREQUENCY]
_Offsets: TypeAlias = Annotated[tuple[Annotated[float, Field(ge=-20, le=10)], ...], _PER_FREQUENCY]
_Outputs: TypeAlias = Annotated[tuple[Annotated[float, Field(ge=60, le=140)], ...], _PER_FREQUENCY]


class EarFitting(Value):
    """`gain_db[level][frequency]` is the insertion gain for speech whose overall level is that level."""

    gain_db: Annotated[
        tuple[_Gains, ...], Field(min_length=len(LEVELS_DB_SPL), max_length=len(LEVELS_DB_SPL))
    ]
    max_output_db_spl: _Outputs
    ceiling_db_spl: float = Field(ge=60, le=DEVICE_CEILING_DB_SPL)


class Program(Value):
    """A listening situation: offsets to both ears' gains, and the most that the denoiser may attenuate."""

    offset_db: _Offsets = (0.0,) * len(FREQUENCIES_HZ)
    noise_reduction_db: float = Field(ge=0, le=30)


class Programs(Value):
    quiet: Program = Program(noise_reduction_db=6)
    speech_in_noise: Program = Program(noise_reduction_db=12)
    noise: Program = Program(noise_reduction_db=12)


class Tuning(Value):
    """The programs that suit the places where a wearer really is."""

    speech_in_noise: Program
    noise: Program


class Fitting(Value):
    left: EarFitting | None = None
    right: EarFitting | None = None
    programs: Programs = Programs()
    attack_ms: float = Field(default=10, ge=2, le=100)
    release_ms: float = Field(default=150, ge=20, le=3000)
    max_tuning_db: float = Field(default=6, ge=0, le=12)
    max_noise_reduction_db: float = Field(default=12, ge=0, le=30)

    def tuned(self, tuning: Tuning) -> Self:
        """This approved fitting with `tuning` applied as far as its limits allow. Tuning never adds gain."""

        def limited(approved: Program, wanted: Program) -> Program:
            cuts_db = (min(0.0, max(-self.max_tuning_db, offset)) for offset in wanted.offset_db)
            return Program(
                offset_db=tuple(
                    max(-20.0, a + cut) for a, cut in zip(approved.offset_db, cuts_db, strict=True)
                ),
                noise_reduction_db=min(wanted.noise_reduction_db, self.max_noise_reduction_db),
            )

        programs = Programs(
            quiet=self.programs.quiet,
            speech_in_noise=limited(self.programs.speech_in_noise, tuning.speech_in_noise),
            noise=limited(self.programs.noise, tuning.noise),
        )
        return self.model_copy(update={"programs": programs})


class EarMatch(Value):
    """The fitting cluster of one ear. `cluster` is None when there is no good match."""

    cluster: int | None
    distance_db: float


class Recommendation(Value):
    """`cautions` say, in plain words, why a clinician must look before the fitting is worn."""

    fitting: Fitting
    formula: str
    left: EarMatch | None = None
    right: EarMatch | None = None
    cautions: tuple[str, ...] = ()
