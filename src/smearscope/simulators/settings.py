"""What the simulated microscope is made of and what lies on its stage."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat

from smearscope.frozen import Frozen, SettingsPath


class SlideSettings(Frozen):
    """A generated smear or, when `folder` is set, a smear paved with real fields."""

    seed: int = Field(default=0, ge=0)
    centre_um: tuple[float, float] = (20000, 10000)
    size_um: tuple[PositiveFloat, PositiveFloat] = (20000, 10000)
    afb_per_field: float = Field(default=0, ge=0, le=2000)
    planted_um: tuple[tuple[float, float], ...] = ()  # one more bacillus at each place
    clumping: float = Field(default=0.15, ge=0, le=1)  # share of objects that are pairs or clumps
    artefacts_per_field: float = Field(default=0.3, ge=0, le=50)
    thickness: NonNegativeFloat = 1  # 0 is bare glass
    leftover_fuchsin: NonNegativeFloat = 0  # 1 is a badly decolourised smear
    counterstain: Literal["blue", "green", "purple"] = "blue"  # purple is not ZN
    relief_um: NonNegativeFloat = 0.15
    tilt_um_per_mm: NonNegativeFloat = 2
    folder: SettingsPath | None = None
    folder_um_per_px: PositiveFloat | None = None


SAMPLES: dict[str, dict[str, object]] = {
    "negative": {},
    "scanty": {"afb_per_field": 0.04},
    "1+": {"afb_per_field": 0.4},
    "2+": {"afb_per_field": 4},
    "3+": {"afb_per_field": 25},
    "blank": {"thickness": 0, "artefacts_per_field": 0},
    "too-thick": {"thickness": 12},
    "under-decolourised": {"leftover_fuchsin": 1},
    "not-zn": {"counterstain": "purple"},
}


class Faults(Frozen):
    """Scripted failures. A count of 0 makes the fault present from the start."""

    lamp_dies_after_frames: int | None = Field(default=None, ge=0)
    stage_sticks_after_moves: int | None = Field(default=None, ge=0)
    stage_reports_target: bool = False  # a stuck stage without encoders claims to have arrived


class SimulatorSettings(Frozen):
    """The reference rig. Objectives come from the rig file that holds this table."""

    seed: int = Field(default=0, ge=0)
    clock: Literal["virtual", "real"] = "virtual"
    frame_px: tuple[int, int] = (1920, 1200)
    readout_ms: NonNegativeFloat = 25
    noise_dn: float = Field(default=2, ge=0, le=20)
    dust_specks: int = Field(default=6, ge=0)
    xy_speed_mm_s: PositiveFloat = 20
    xy_acceleration_mm_s2: PositiveFloat = 200
    xy_settle_ms: NonNegativeFloat = 25
    xy_backlash_um: NonNegativeFloat = 5
    xy_repeatability_um: NonNegativeFloat = 2
    z_start_ms: NonNegativeFloat = 20
    z_ms_per_um: NonNegativeFloat = 1
    z_backlash_um: NonNegativeFloat = 0.3
    drift_um_per_min: float = 1
    turret_ms: NonNegativeFloat = 1000
    parfocal_error_um: NonNegativeFloat = 10
    parcentric_error_um: NonNegativeFloat = 30
    slide: SlideSettings = SlideSettings()
    faults: Faults = Faults()
