"""Notices when a controller has lost its zero, so that the rig file's positions are wrong.

Most controllers count from wherever they stand when they are switched on, and none says so. The
only sign is a drive that reads 0 although it was left somewhere else, so the place where each drive
was left is kept in a file.
"""

import math
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import Field, ValidationError

from smearscope.atomic_files import write_whole
from smearscope.drivers.rig import Rig
from smearscope.errors import DeviceError
from smearscope.frozen import Frozen

DriveKey = Literal["stage", "focus"]  # also the drive's table in the rig file
Position = tuple[float, ...]  # x and y, or z, in um
_ORIGIN_UM: dict[DriveKey, float] = {"stage": 1, "focus": 0.3}  # an encoder's jitter around 0
_HARMLESS_TOLERANCES = 5  # a shift of so many times a drive's tolerance changes nothing


class _Record(Frozen):
    left_um: dict[DriveKey, Position] = Field(default_factory=dict)  # only drives at rest
    began_at_origin: frozenset[DriveKey] = frozenset()
    doubted: frozenset[DriveKey] = frozenset()
    lost: frozenset[DriveKey] = frozenset()


class ZeroGuard:
    """Decides whether each drive's zero is sound, in doubt or lost.

    Nothing moves while a zero is lost. While the focus is in doubt, it approaches the slide only in
    small steps that the camera checks. The doubt ends when a smear is found at the expected height.
    """

    def __init__(self, rig: Rig, file: Path, exempt: Collection[DriveKey]) -> None:
        """Read the saved positions. `exempt` drives find their own zero after a power cut."""
        self._rig, self._file, self._exempt = rig, file, exempt
        self._saved = self._read()
        before = self._saved or _Record()
        self.doubted, self._lost = set(before.doubted), set(before.lost)
        self._left_um = dict(before.left_um)
        self._moving: set[DriveKey] = set()
        self.began_at_origin: set[DriveKey] = set()
        self.restarted: set[DriveKey] = set()  # in doubt because they read 0 on connecting

    def connect(self, found_um: Mapping[DriveKey, Position]) -> None:
        """Compare where the drives are found with where they were last left."""
        for key, position_um in found_um.items():
            if key in self._exempt:
                self._lost.discard(key)
                continue
            if is_origin(key, position_um):
                self.began_at_origin.add(key)
            if key in self._lost:
                if self._was_left_at(key, position_um):  # a person has restored its count
                    self._lost.discard(key)
            elif key in self.began_at_origin and self._may_begin_at_origin(key):
                usual = key == "stage" and not self._saved and self._rig.reaches(0, 0)
                if not (usual or self._was_left_at(key, position_um)):
                    self.restarted.add(key)
                    self.doubted.add(key)
                self._left_um[key] = position_um
            elif self._saved or key in self.began_at_origin:
                self.observe(key, position_um)
            else:
                self._left_um[key] = position_um
        if not self._within_limits(found_um["focus"][0]):
            self.doubt("focus")
        self.save()

    def observe(self, key: DriveKey, position_um: Position) -> None:
        """Check the zero of a drive that has come to rest somewhere other than it was sent."""
        if key in self._lost:
            return None
        if key not in self._exempt and not self._was_left_at(key, position_um):
            if is_origin(key, position_um):
                self._lost.add(key)
                return self.save()
            if key not in self._moving:  # moved by hand, perhaps after a power cut
                self.doubted.add(key)
        return self.note_position(key, position_um)

    def note_move_start(self, key: DriveKey) -> None:
        """Allow a move, and record that the place in the file no longer holds."""
        self.check(key)
        self._moving.add(key)
        if self._saved and self._saved.left_um:
            self._write({})

    def note_position(self, key: DriveKey, position_um: Position) -> None:
        """Record where a drive has come to rest."""
        self._moving.discard(key)
        self._left_um[key] = position_um

    def save(self) -> None:
        """Record where the drives rest. Called when they are likely to stay there."""
        self._write({key: at for key, at in self._left_um.items() if key not in self._moving})

    def accept(self, found_um: Mapping[DriveKey, Position]) -> None:
        """Accept a person's statement that the zero is right again. The camera still checks it."""
        self.doubted |= self._lost
        self.restarted |= {key for key in self._lost if is_origin(key, found_um[key])}
        self._lost.clear()
        for key, position_um in found_um.items():
            self.note_position(key, position_um)
        self.save()

    def doubt(self, key: DriveKey) -> None:
        """Mark a drive's zero as possibly wrong."""
        if key not in self._exempt:
            self.doubted.add(key)

    def end_doubt(self) -> None:
        """Mark every doubted zero as sound, once a smear has been found where it should be."""
        self.doubted.clear()

    def check(self, only: DriveKey | None = None) -> None:
        """Raise if any drive's zero is lost, or that of the `only` drive named."""
        if not self._lost or (only and only not in self._lost):
            return
        drives = " and the ".join(sorted(self._lost))
        places = [
            f"{axis} {at_um:.1f}"
            for key, axes in (("stage", "xy"), ("focus", "z"))
            if key in self._lost and key not in self._moving
            for axis, at_um in zip(axes, self._left_um.get(key, ()), strict=False)
        ]
        left = f" Smearscope last left it at {', '.join(places)} um." if places else ""
        raise DeviceError(
            f"The controller of the {drives} has lost its zero, as after a power cut: it began "
            "to count from 0 again, so focus.limits_um and the rig file's other positions no "
            f"longer hold. Nothing will move.{left} Set the zero as it was when the rig file was "
            "measured, then run `smearscope doctor --accept-zero` with this rig."
        )

    def _may_begin_at_origin(self, key: DriveKey) -> bool:
        """Say whether a drive that reads 0 on connecting can be tried without risk.

        One that read 0 the last time too may home itself when it is switched on.
        """
        if self._saved is None:
            return key == "stage" or self._within_limits(0)
        if key not in self._saved.began_at_origin or key not in self._left_um:
            return False
        if key == "focus":  # a zero lost on the far side of 0 keeps the objective further off
            return self._left_um[key][0] * self._rig.focus.toward_slide < 0
        # A shifted stage would take one patient's slide for another's, or miss its loader.
        return len(self._rig.slide.slots_um) == 1 and not self._rig.devices.loader

    def _was_left_at(self, key: DriveKey, position_um: Position) -> bool:
        harmless_um = _HARMLESS_TOLERANCES * getattr(self._rig, key).tolerance_um
        return key in self._left_um and math.dist(self._left_um[key], position_um) <= harmless_um

    def _within_limits(self, z_um: float) -> bool:
        return abs(self._rig.focus.clip(z_um) - z_um) <= self._rig.focus.tolerance_um

    def _read(self) -> _Record | None:
        try:
            return _Record.model_validate_json(self._file.read_bytes())
        except FileNotFoundError:
            return None
        except ValidationError:
            return _Record()  # the drives were used, and could have been left anywhere

    def _write(self, left_um: dict[DriveKey, Position]) -> None:
        record = _Record(
            left_um=left_um,
            began_at_origin=frozenset(self.began_at_origin),
            doubted=frozenset(self.doubted),
            lost=frozenset(self._lost),
        )
        if record == self._saved:
            return
        try:
            write_whole(self._file, record.model_dump_json().encode())
        except OSError:  # a full disk must not keep the objective at the slide
            with suppress(OSError):
                self._file.write_bytes(b"")  # needs no room, and is read as "left anywhere"
        self._saved = record


def is_origin(key: DriveKey, position_um: Position) -> bool:
    """Say whether a position reads as 0, within an encoder's jitter."""
    return max(map(abs, position_um)) <= _ORIGIN_UM[key]
