"""A smear paved with a user's own photographs of real fields."""

from functools import lru_cache
from itertools import product
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from smearscope.errors import InputError
from smearscope.simulators.geometry import SmearGeometry
from smearscope.simulators.settings import SlideSettings
from smearscope.simulators.window import FINEST_UM, Window

_SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff"}
_DIMMEST_WHITE_DN = 90
_GRID_PX = 20  # stones are a multiple of this, so that they line up at common binnings


class PavedSlide:
    """Each stone is the middle of one photograph, picked by the seed and the stone's place."""

    def __init__(self, settings: SlideSettings, folder: Path, um_per_px: float) -> None:
        self.geometry = SmearGeometry(settings)
        self._seed = settings.seed
        self._um_per_px = um_per_px
        self._files = sorted(
            file
            for file in folder.rglob("*")
            if file.suffix.lower() in _SUFFIXES and not file.name.startswith(".")
        )
        if not self._files:
            raise InputError(f"{folder} holds no JPEG, PNG, BMP or TIFF images")
        smallest_px = np.min([_open(file).size for file in self._files], axis=0)
        steps = (smallest_px * um_per_px / FINEST_UM // _GRID_PX).astype(int)
        if steps.min() < 1:
            raise InputError(f"{folder} holds an image that is under 4 um wide")
        self._stone_px = steps * _GRID_PX
        self._laid: dict[tuple[int, int], Path] = {}
        self._fine_stone = lru_cache(32)(self._make_stone)
        self._coarse_stone = lru_cache(2048)(self._make_stone)

    def source(self, x_um: float, y_um: float) -> tuple[Path, float, float]:
        """Return the photograph under a point, and the point in its pixels."""
        stone_um = self._stone_px * FINEST_UM
        place, within_um = np.divmod((x_um, y_um), stone_um)
        file = self._pick(*place.astype(int))
        x_px, y_px = (within_um - stone_um / 2) / self._um_per_px + np.array(_open(file).size) / 2
        return file, x_px, y_px

    def lay(self, x_um: float, y_um: float, file: Path) -> None:
        """Show a chosen photograph on the stone under a point. Call this before any is seen."""
        column, row = np.floor_divide((x_um, y_um), self._stone_px * FINEST_UM).astype(int)
        self._laid[column, row] = file

    def transmittance(self, window: Window) -> np.ndarray:
        image = np.full((window.height, window.width, 3), 255, np.uint8)
        stone_px = self._stone_px / window.binning
        first = np.floor((window.left, window.top) / stone_px).astype(int)
        last = np.floor((window.left + window.width, window.top + window.height) / stone_px)
        cached = self._fine_stone if window.binning < 4 else self._coarse_stone
        for place in product(*map(range, first, last.astype(int) + 1)):
            if self.geometry.cover(*((np.array(place) + 0.5) * self._stone_px * FINEST_UM)) > 0.5:
                stone = cached(self._pick(*place), window.binning)
                left, top = np.rint(place * stone_px).astype(int)
                ours, theirs = window.overlap(left, top, stone.shape)
                image[ours] = stone[theirs]
        return image

    def _pick(self, column: int, row: int) -> Path:
        if (column, row) in self._laid:
            return self._laid[column, row]
        rng = np.random.default_rng([self._seed, int(column) % 2**32, int(row) % 2**32])
        return self._files[rng.integers(len(self._files))]

    def _make_stone(self, file: Path, binning: int) -> np.ndarray:
        photo = _open(file).convert("RGB")
        middle, half = np.array(photo.size) / 2, self._stone_px * FINEST_UM / self._um_per_px / 2
        size = np.ceil(self._stone_px / binning).astype(int).tolist()
        box = np.r_[np.maximum(middle - half, 0), np.minimum(middle + half, photo.size)].tolist()
        stone = np.asarray(photo.resize(size, Image.Resampling.LANCZOS, box))
        # The photograph holds its own lamp's colour. Take its palest parts as nearly clear.
        # One with no pale part, such as a picture of fluorescence, stays dark.
        white = np.percentile(np.asarray(photo.reduce(8)), 97, axis=(0, 1)).clip(_DIMMEST_WHITE_DN)
        return cv2.transform(stone, np.diag(232 / white))


def _open(file: Path) -> Image.Image:
    try:
        with Image.open(file) as photo:
            return ImageOps.exif_transpose(photo)
    except OSError as error:
        raise InputError(f"{file}: damaged, or not an image") from error
