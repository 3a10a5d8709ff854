"""Defines the `[simulator]` table: the simulated microscope, its slide and its faults."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat

from smearscope.frozen import Frozen, SettingsPath


class SlideSettings(Frozen):
    """A generated smear or, when `folder` is set, a smear paved with real fields."""

    seed: int = Field(default=0, ge=0)
    centre_um: tuple[float, float] = (20000, 10000)
    size_um: tuple[PositiveFloat, PositiveFloat] = (20000, 10000)
    smear: Literal["sputum", "blood"] = "sputum"
    leukocytes_per_mm2: float = Field(default=20, ge=0, le=1000)
    blast_share: float = Field(default=0, ge=0, le=1)  # of the leukocytes
    afb_per_field: float = Field(default=0, ge=0, le=2000)
    planted_um: tuple[tuple[float, float], ...] = ()  # one more bacillus at each place
    clumping: float = Field(default=0.15, ge=0, le=1)  # share of objects that are pairs or clumps
    artefacts_per_field: float = Field(default=0.3, ge=0, le=50)
    thickness: NonNegativeFloat = 1  # 0 is bare glass
    leftover_fuchsin: NonNegativeFloat = 0  # 1 is a badly decolourised smear
    counterstain: Literal["blue", "green", "purple"] = "blue"  # purple is not ZN
    relief_um: NonNegativeFloat = 0.15
    depth_um: float = Field(default=0, ge=0, le=3)  # rms of objects' heights about the surface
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
    "blood": {"smear": "blood"},
    "leukaemia": {"smear": "blood", "blast_share": 0.3},
}


class Faults(Frozen):
    """Failures to simulate. Frames, moves and slots count from 1, so "after 0" means always."""

    lamp_dies_after_frames: NonNegativeInt | None = None
    lamp_warms_s: NonNegativeFloat = 0
    camera_dies_after_frames: NonNegativeInt | None = None
    stale_frames: int = Field(default=0, ge=0, le=8)  # every frame is this many exposures old
    dropped_frames: tuple[int, ...] = ()  # these raise an error
    repeated_frames: tuple[int, ...] = ()  # these are the frame before, again
    camera_freezes_after_frames: NonNegativeInt | None = None  # then each is the one before
    busy_until_read: bool = False  # the camera, as with PVCAM
    automatic_exposure: bool = False  # until the camera's ExposureAuto property is turned off
    ignores_exposure: bool = False
    stage_sticks_after_moves: NonNegativeInt | None = None
    stuck_axes: Literal["xy", "x", "y"] = "xy"
    stage_reports_target: bool = False  # a stuck stage without encoders claims to have arrived
    stage_crawls_after_moves: NonNegativeInt | None = None
    lost_moves: tuple[int, ...] = ()  # these never start
    busy_ends_early: bool = False
    ringing_ms: NonNegativeFloat = 0  # the slide shakes for so long after the stage is done
    unplugged_after_moves: NonNegativeInt | None = None
    focus_sticks_after_moves: NonNegativeInt | None = None
    focus_reports_target: bool = False
    # As with Prior's adapter: a move is the distance from the last reading, and cannot be stopped.
    focus_moves_relatively: bool = False
    lost_focus_replies: tuple[int, ...] = ()  # these moves are made, and then raise an error
    power_cut_after_moves: NonNegativeInt | None = None  # the drives halt, and count from 0 again
    focus_starts_um: float | None = None  # instead of at retract_um
    left_in_focus: bool = False  # as after a crash: the detail objective starts at the slide
    loader_jams_at_slot: int | None = None
    loader_skips_slot: int | None = None  # the slide before stays on the stage
    wrong_label_in_slot: int | None = None


class StreamSettings(Frozen):
    """The timing of a camera that streams frames without being asked."""

    period_ms: PositiveFloat = 50  # or the exposure, if that is longer
    latency_ms: NonNegativeFloat = 45  # from an exposure's end until its frame can be had
    # The newest finished frame at once (AmScope), the next to be finished, or the oldest queued.
    gives: Literal["newest", "next", "oldest"] = "newest"

    @property
    def queue(self) -> int:
        """Return how many finished frames the adapter queues."""
        return 4 if self.gives == "oldest" else 0


class WireSettings(Frozen):
    """The quirks of the emulator that stands in for a rig's serial controller."""

    split_replies: bool = False
    garble_every: int | None = Field(default=None, ge=4)  # replies
    restarts_after_moves: NonNegativeInt | None = None  # GRBL and Sangaboard
    corrects_backlash: bool = False  # ProScan and MS-2000
    late_r: bool = False  # ProScan: R comes when the move is over
    stage_fitted: bool = True  # ProScan
    ends_with_etx: bool = False  # MS-2000
    homing: bool = True  # GRBL
    holds_motors: bool = True  # GRBL: $1=255
    homes_downward: bool = False  # GRBL: the z bit of $23
    startup_lines: tuple[str, ...] = ()  # GRBL: $N0 and $N1
    lost_replies: tuple[int, ...] = ()  # to these move commands, which are obeyed
    work_positions: bool = False  # GRBL
    alarm_after_moves: NonNegativeInt | None = None  # GRBL
    old_firmware: bool = False  # Sangaboard 0.4
    restarts_on_opening: bool = True  # the Arduino boards do; Sangaboard 0.5 does not


class SimulatorSettings(Frozen):
    """The simulated hardware. Its defaults are the reference rig's.

    The objectives come from the rig file that holds this table.
    """

    seed: int = Field(default=0, ge=0)
    clock: Literal["virtual", "real"] = "virtual"
    frame_px: tuple[int, int] = (1920, 1200)
    pixel_format: Literal["RGB", "BGRA", "RGGB", "BGGR", "GRBG", "GBRG"] = "RGB"
    # How the microscope really is, whatever its rig file says.
    camera_mirrored: bool = False
    camera_angle_deg: float = 0
    pixel_size_factor: float = Field(default=1, ge=0.2, le=5)
    larger_is_nearer: bool | None = None  # of the focus; None follows the rig file
    states_focus_direction: bool = False  # as a .cfg file's FocusDirection does
    focus_travel_um: tuple[float, float] | None = None  # a move beyond it raises an error
    stream: StreamSettings | None = None
    lamp_factor: PositiveFloat = 1
    readout_ms: NonNegativeFloat = 25
    snap_includes_readout: bool = False  # then no move can overlap it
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
    loader_slots: int = Field(default=2000, ge=1, le=2000)
    loader_ms: NonNegativeFloat = 15_000
    oiler_ms: NonNegativeFloat = 2000
    journal: SettingsPath | None = None  # keeps oil and collisions from one process to the next
    slide: SlideSettings = SlideSettings()
    wire: WireSettings = WireSettings()
    faults: Faults = Faults()
