"""Go back to an object, see it from a shifted stage and through focus, and judge it again."""

from dataclasses import dataclass

import cv2
import numpy as np

from smearscope.acquisition.autofocus import Autofocus
from smearscope.acquisition.focus_camera import Shot
from smearscope.acquisition.search import CLIMB_STEP
from smearscope.analysis import overlay
from smearscope.analysis.bacilli.detector import Detector
from smearscope.analysis.bacilli.field import prepared
from smearscope.analysis.bacilli.network import to_working_scale
from smearscope.analysis.bacilli.rescoring import through_focus
from smearscope.analysis.images import read_rgb
from smearscope.analysis.stitching.matching import match
from smearscope.assays.rules import Rules
from smearscope.scans.folder import ScanFolder, field_image
from smearscope.scans.manifest import FieldRecord, ObjectRecord, State

_PLANES = (-2, -1, 0, 1, 2)
_PLANE_STEP = 0.7 * CLIMB_STEP  # in depths of field
_LEAST_SHIFT_UM = 12  # far enough that dirt on the optics leaves the object's place
_STAGE_ERROR_UM = 15
_CONTEXT_UM = 40
_SAME_OBJECT_UM = 2
_EDGE_UM = 3


@dataclass(frozen=True)
class SecondLook:
    autofocus: Autofocus
    detector: Detector
    folder: ScanFolder

    def __call__(self, name: str, found: ObjectRecord, field: FieldRecord) -> ObjectRecord:
        """An object that cannot be found again keeps its first verdict."""
        focus_camera, um_per_px = (
            self.autofocus.focus_camera,
            self.autofocus.focus_camera.objective.um_per_px,
        )
        shift_um = self._shift_um(found, field)
        x_um, y_um = np.add((field.x_um, field.y_um), shift_um).tolist()
        step_um = _PLANE_STEP * focus_camera.objective.depth_of_field_um
        step_um *= focus_camera.microscope.rig.focus.toward_slide
        shots = self._stack(x_um, y_um, self.autofocus.forecast(x_um, y_um).z_um, step_um)
        sharpest = int(np.argmax([shot.measures.sharpness for shot in shots]))
        if abs(_PLANES[sharpest]) > 1 and (peak := self.autofocus.refocus(x_um, y_um)):
            shots, sharpest = self._stack(x_um, y_um, peak.z_um, step_um), _PLANES.index(0)
        place_px = self._locate(found, shots[sharpest].frame.pixels, shift_um)
        if place_px is None or abs(_PLANES[sharpest]) > 1:
            return found.model_copy(update={"note": "The second look could not find this place."})
        if not all(shot.is_lit for shot in shots):
            return found.model_copy(update={"note": "The light failed during the second look."})
        planes = [shot.frame.pixels for shot in shots]
        scores = [self._score(pixels, place_px, found) for pixels in planes]
        crops = [
            overlay.crop(pixels, *place_px, round(Rules.crop_um / um_per_px)) for pixels in planes
        ]
        first_px = np.array([found.x_px, found.y_px])
        cut_off = (
            np.minimum(first_px, focus_camera.microscope.frame_px - first_px).min() * um_per_px
            < _EDGE_UM
        )
        score = through_focus(scores, crops, None if cut_off else found.score)
        state, note = self._judge(score, max(scores))
        return found.model_copy(
            update={
                "state": state,
                "note": note,
                "score": round(score, 4),
                "first_score": found.score,
                "stack": tuple(
                    self.folder.save_image(f"stacks/{name}-{n}.png", crop)
                    for n, crop in enumerate(crops)
                ),
            }
        )

    def _stack(self, x_um: float, y_um: float, middle_um: float, step_um: float) -> list[Shot]:
        focus_camera, heights_um = (
            self.autofocus.focus_camera,
            [middle_um + n * step_um for n in _PLANES],
        )
        first = focus_camera.at(x_um, y_um, *heights_um[:2])
        return [first, *map(focus_camera.at_height, heights_um[1:], [*heights_um[2:], None])]

    def _judge(self, score: float, best_score: float) -> tuple[State, str]:
        limits = self.detector
        if score >= limits.accept_score:
            return "accepted", "Confirmed through focus, from a shifted stage."
        if score >= limits.doubt_score or best_score >= limits.accept_score:
            return "doubtful", "Still unclear through focus."
        return "rejected", "No bacillus shows here through focus, from a shifted stage."

    def _shift_um(self, found: ObjectRecord, field: FieldRecord) -> np.ndarray:
        """Bring the object to the middle or, if it is there already, away from it."""
        here_um = np.array([field.x_um, field.y_um])
        shift_um = np.array([found.x_um, found.y_um]) - here_um
        if np.linalg.norm(shift_um) < _LEAST_SHIFT_UM:
            shift_um[0] = np.copysign(_LEAST_SHIFT_UM, shift_um[0])
        return self.autofocus.focus_camera.microscope.rig.clip(*here_um + shift_um) - here_um

    def _locate(
        self, found: ObjectRecord, pixels: np.ndarray, shift_um: np.ndarray
    ) -> tuple[float, float] | None:
        """The object's place in a new frame, by the smear around it. The stage is too coarse."""
        um_per_px = self.autofocus.focus_camera.objective.um_per_px
        first = read_rgb(self.folder.path / field_image(found.field))
        before, after = (
            cv2.cvtColor(to_working_scale(each, um_per_px), cv2.COLOR_RGB2GRAY)
            for each in (first, pixels)
        )
        scale = pixels.shape[1] / after.shape[1]
        reach_px = round(_STAGE_ERROR_UM / um_per_px / scale)
        moved = match(before, after, shift_um / um_per_px / scale, reach_px)
        if moved is None:
            return None
        x_px, y_px = (found.x_px, found.y_px) - moved.shift_px * scale
        inside = 0 <= x_px < pixels.shape[1] and 0 <= y_px < pixels.shape[0]
        return (x_px, y_px) if inside else None

    def _score(
        self, pixels: np.ndarray, place_px: tuple[float, float], found: ObjectRecord
    ) -> float:
        um_per_px = self.autofocus.focus_camera.objective.um_per_px
        left, top = (max(round(at - _CONTEXT_UM / 2 / um_per_px), 0) for at in place_px)
        side_px = round(_CONTEXT_UM / um_per_px)
        level = prepared(pixels, um_per_px).level
        near = self.detector(pixels[top : top + side_px, left : left + side_px], um_per_px, level)
        # A clump's marked point wanders over the clump.
        reach_px = max(
            _SAME_OBJECT_UM / um_per_px, (found.count > 1) * (found.box_px[2] - found.box_px[0]) / 2
        )
        return max(
            (
                each.score
                for each in near
                if np.hypot(each.x_px + left - place_px[0], each.y_px + top - place_px[1])
                < reach_px
            ),
            default=0,
        )
