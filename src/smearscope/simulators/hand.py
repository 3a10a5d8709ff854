"""A person who moves the stage by hand, and the camera that watches through their microscope."""

import time
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import product

import cv2
import numpy as np

from smearscope.simulators.generated import GeneratedSlide
from smearscope.simulators.geometry import SmearGeometry
from smearscope.simulators.optics import Lens, Optics
from smearscope.simulators.paved import PavedSlide
from smearscope.simulators.window import Slide, Window

_TILE_PX = 320
_NUMERICAL_APERTURE = 1.25
_SURROUND_DN = 6
_ROW_STEPS = 12
_THICKEST_READABLE = 6
_FRAME_S, _PUSH_VIEWS, _APPROACH_SHARE, _LAST_STEP_UM = 1 / 15, 0.9, 0.35, 12


@dataclass(frozen=True)
class Moment:
    """Where the stage and the focus are during one frame. Places are x + iy."""

    place_um: complex
    velocity_um_s: complex = 0
    defocus_um: float = 0


class HandCamera:
    """Films a slide at 100x. With `disc_um` it looks through an eyepiece, as a phone does."""

    def __init__(
        self,
        slide: GeneratedSlide | PavedSlide,
        frame_px: tuple[int, int],
        um_per_px: float,
        exposure_s: float = 0.008,
        disc_um: float | None = None,
        seed: int = 0,
    ) -> None:
        self.slide, self.frame_px, self.um_per_px = slide, frame_px, um_per_px
        self.exposure_s, self.disc_um = exposure_s, disc_um
        self._tiles = _TiledSlide(slide)
        self._lens = Lens("100x", _NUMERICAL_APERTURE, um_per_px, 1000 * exposure_s)
        self._optics = Optics(np.random.default_rng([seed, 5]), frame_px, noise_dn=2, dust_specks=6)
        self._disc = None
        if disc_um:
            rows, columns = np.indices(frame_px[::-1], np.float32)
            radius_um = np.hypot(columns - frame_px[0] / 2, rows - frame_px[1] / 2) * um_per_px
            lit = np.rint(255 * np.clip((disc_um / 2 - radius_um) / 0.8 + 0.5, 0, 1))
            self._disc = cv2.merge([lit.astype(np.uint8)] * 3)

    @property
    def view_um(self) -> complex:
        """The width and the height of what it shows."""
        sides_um = np.multiply(self.frame_px, self.um_per_px)
        return complex(*np.minimum(sides_um, self.disc_um or np.inf))

    def frame(self, moment: Moment) -> np.ndarray:
        scene = _MovingSlide(self._tiles, moment.velocity_um_s * self.exposure_s)
        centre_um = moment.place_um.real, moment.place_um.imag
        pixels = self._optics.frame(scene, self._lens, centre_um, moment.defocus_um)
        if self._disc is None:
            return pixels
        return np.maximum(cv2.multiply(pixels, self._disc, scale=1 / 255), _SURROUND_DN)


class Hand:
    """Reads a smear in rows, at an uneven speed.

    It mostly moves about one view and stops to hunt for focus, which it sometimes gets wrong. It
    also glides without stopping, goes back for another look, and jerks the stage.
    """

    def __init__(
        self, geometry: SmearGeometry, start_um: complex, view_um: complex, seed: int
    ) -> None:
        self._geometry, self._view_um = geometry, view_um
        self._rng = np.random.default_rng([seed, 6])
        self._place_um = start_um
        self._height_um = self._sharp_um(start_um) + self._rng.uniform(-2, 2)

    def moments(self, frames_per_s: float) -> Iterator[Moment]:
        """Yield the moment of each frame, without end."""
        rng, width_um, heading = self._rng, self._view_um.real, 1
        while True:
            for _ in range(_ROW_STEPS):
                yield from self._look(frames_per_s)
                step_um = heading * width_um * (1 + 0.03j * rng.normal())
                match rng.choice(["step", "glide", "back", "jerk"], p=[0.74, 0.12, 0.08, 0.06]):
                    case "glide":
                        seconds = width_um / rng.uniform(50, 200)
                        yield from self._move(step_um, seconds, frames_per_s)
                    case "back":
                        back_um = step_um * rng.uniform(0.4, 2.5)
                        yield from self._move(-back_um, rng.uniform(0.4, 0.9), frames_per_s)
                        yield from self._look(frames_per_s)
                        yield from self._move(back_um + step_um / 2, 0.8, frames_per_s)
                    case "jerk":
                        yield from self._move(step_um * rng.uniform(-3, 3), 0.1, frames_per_s)
                    case _:
                        step_um *= rng.uniform(0.6, 1.2)
                        yield from self._move(step_um, rng.uniform(0.25, 0.6), frames_per_s)
            yield from self._look(frames_per_s)
            yield from self._move(
                1j * self._view_um.imag * rng.uniform(0.6, 1.4), 0.5, frames_per_s
            )
            heading = -heading

    def _move(self, by_um: complex, seconds: float, frames_per_s: float) -> Iterator[Moment]:
        """Move with the bell-shaped speed of a human reach, and leave the focus knob alone."""
        start_um, count = self._place_um, max(round(seconds * frames_per_s), 1)
        for share in (np.arange(count) + 0.5) / count:
            place_um = start_um + by_um * share**3 * (10 - 15 * share + 6 * share**2)
            velocity_um_s = by_um / seconds * 30 * (share * (1 - share)) ** 2
            yield Moment(place_um, velocity_um_s, self._height_um - self._sharp_um(place_um))
        self._place_um = start_um + by_um

    def _look(self, frames_per_s: float) -> Iterator[Moment]:
        """Pause, and swing the focus to and fro until it settles."""
        rng, sharp_um = self._rng, self._sharp_um(self._place_um)
        is_careless = rng.random() < 0.12
        settled_um = (
            rng.choice([-1, 1]) * rng.uniform(0.6, 2) if is_careless else rng.normal(0, 0.15)
        )
        first_um = settled_um if is_careless else self._height_um - sharp_um
        swing_um = 0 if is_careless else rng.normal(0, 0.8)
        for share in np.linspace(0, 1, max(round(rng.uniform(0.3, 0.8) * frames_per_s), 2)):
            hunt_um = (first_um - settled_um) * np.cos(7 * share) + swing_um * np.sin(7 * share)
            defocus_um = float(settled_um + hunt_um * (1 - share) ** 1.5)
            yield Moment(self._place_um + complex(*rng.normal(0, 0.05, 2)), 0, defocus_um)
        self._height_um = sharp_um + settled_um

    def _sharp_um(self, place_um: complex) -> float:
        return self._geometry.height_um(place_um.real, place_um.imag)


class KeyboardStage:
    """A stage that the arrow keys push, about a view at a time. It finds focus once it is still."""

    def __init__(self, camera: HandCamera, start_um: complex) -> None:
        self._camera, self.um_per_px = camera, camera.um_per_px
        self._place_um = self._target_um = start_um
        self._attended_s = time.monotonic()

    def nudge(self, views: complex) -> None:
        """Push the stage. A push of nothing only says that somebody is still watching."""
        view_um, self._attended_s = self._camera.view_um, time.monotonic()
        push_um = _PUSH_VIEWS * complex(views.real * view_um.real, views.imag * view_um.imag)
        if abs(self._target_um - self._place_um) < view_um.real:  # a held key builds up no lead
            self._target_um += push_um

    def frames(self) -> Generator[np.ndarray, None, None]:
        """Yield frames in real time, or only now and then while nobody watches."""
        defocus_um = 0.0
        while True:
            due_s = time.monotonic() + (_FRAME_S if time.monotonic() - self._attended_s < 2 else 1)
            left_um = self._target_um - self._place_um
            step_um = left_um if abs(left_um) < _LAST_STEP_UM else left_um * _APPROACH_SHARE
            self._place_um += step_um
            defocus_um = defocus_um / 2 + abs(step_um) / 100
            yield self._camera.frame(Moment(self._place_um, step_um / _FRAME_S, defocus_um))
            time.sleep(max(due_s - time.monotonic(), 0))


def is_readable(camera: HandCamera, places_um: np.ndarray) -> np.ndarray:
    """Say which places truly hold smear that is thin enough to read."""
    geometry, place = camera.slide.geometry, (places_um.real, places_um.imag)
    return (geometry.cover(*place) > 0.5) & (geometry.thickness(*place) < _THICKEST_READABLE)


def good_start_um(camera: HandCamera) -> complex:
    """Return a place from which the rows ahead are mostly good smear, as a person would choose."""
    starts = [complex(x, y) for x in range(16000, 23000, 500) for y in range(8000, 11000, 500)]
    xs, ys = np.meshgrid(np.linspace(0, 10, 8), np.linspace(0, 16, 8))
    ahead = xs * camera.view_um.real + 1j * ys * camera.view_um.imag
    return max(starts, key=lambda start: is_readable(camera, start + ahead).mean())


class _TiledSlide:
    """A slide that is drawn once for all the frames that show the same part of it."""

    def __init__(self, slide: Slide) -> None:
        self._tile = lru_cache(96)(slide.transmittance)

    def transmittance(self, window: Window) -> np.ndarray:
        image = np.empty((window.height, window.width, 3), np.uint8)
        columns, rows = (
            range(first // _TILE_PX * _TILE_PX, first + side, _TILE_PX)
            for first, side in ((window.left, window.width), (window.top, window.height))
        )
        for left, top in product(columns, rows):
            tile = self._tile(Window(left, top, _TILE_PX, _TILE_PX, window.binning))
            ours, theirs = window.overlap(left, top, tile.shape)
            image[ours] = tile[theirs]
        return image


@dataclass(frozen=True)
class _MovingSlide:
    """A slide that travels by `streak_um` during the exposure. Dust on the optics stays sharp."""

    slide: Slide
    streak_um: complex

    def transmittance(self, window: Window) -> np.ndarray:
        # Averaging with a copy at half the streak, a quarter and so on gives an even smear.
        streak_px = self.streak_um / window.pitch_um
        halves = (streak_px / 2**power for power in range(1, 10))
        shifts = [(round(each.real), round(each.imag)) for each in halves if abs(each) > 0.5]
        more_x, more_y = (sum(abs(each[axis]) for each in shifts) for axis in (0, 1))
        left, top = window.left - more_x // 2, window.top - more_y // 2
        image = self.slide.transmittance(
            Window(left, top, window.width + more_x, window.height + more_y, window.binning)
        )
        for dx, dy in shifts:
            height, width = image.shape[0] - abs(dy), image.shape[1] - abs(dx)
            first = image[max(dy, 0) :, max(dx, 0) :][:height, :width]
            second = image[max(-dy, 0) :, max(-dx, 0) :][:height, :width]
            image = cv2.addWeighted(first, 0.5, second, 0.5, 0)
        return image
