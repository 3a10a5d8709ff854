"""Find and score the bacilli and clumps in an image, by any of the methods."""

import hashlib
import json
from collections.abc import Iterator
from importlib import import_module
from itertools import product
from pathlib import Path
from typing import get_args

import numpy as np

from smearscope.analysis.bacilli.field import Field, prepared
from smearscope.analysis.bacilli.finding import Detection, Finder
from smearscope.analysis.bacilli.methods import Method
from smearscope.analysis.bacilli.network import STRIDE_PX
from smearscope.analysis.bacilli.quality import Quality, assess
from smearscope.analysis.bacilli.sizing import magnification
from smearscope.analysis.bacilli.stages import TwoStages
from smearscope.errors import InputError

PIECE_PX = 1536  # a larger image is read in pieces, which bounds memory
_CONTEXT_PX = 64


def shipped_model(method: Method) -> Path:
    """Return the file of the model that comes with Smearscope for a method."""
    home = Path(__file__).parent
    return home / "model.onnx" if method == "network" else home / "published" / f"{method}.json"


class Detector:
    """Finds bacilli with a stored model. It is safe to call from several threads."""

    method: str

    def __init__(
        self, model: Path | None = None, threads: int = 0, method: Method | None = None
    ) -> None:
        """Load a model, by default the method's shipped one. 0 threads means one for each core."""
        file = model or shipped_model(method or "network")
        try:
            content = file.read_bytes()
            self.method, self._finder = _load(content, threads)
        except OSError as error:
            raise InputError(f"{file}: {error.strerror}") from error
        except (LookupError, ValueError, RecursionError, InputError) as error:
            raise InputError(f"{file}: not a model made by `smearscope train`") from error
        if method not in (None, self.method):
            raise InputError(f"{file}: a model for the method {self.method}, and not for {method}")
        self.version = hashlib.sha256(content).hexdigest()[:12]
        self.accept_score = self._finder.model.accept_score
        self.doubt_score = self._finder.model.doubt_score

    def __call__(
        self, pixels: np.ndarray, um_per_px: float, level: np.ndarray | None = None
    ) -> list[Detection]:
        """Return every candidate, however weak, best first. A crop needs its field's `level`."""
        found, _ = self._read(pixels, um_per_px, prepared(pixels, um_per_px, level), level is None)
        return sorted(found, key=lambda each: -each.score)

    def examine(
        self,
        pixels: np.ndarray,
        um_per_px: float,
        check_focus: bool = False,
        check_scale: bool = True,
    ) -> tuple[list[Detection], Quality]:
        """Return a whole field's candidates, and which of its parts could show a bacillus.

        A scan has measured its pixel size, and saves a second reading by not asking `check_scale`.
        """
        field = prepared(pixels, um_per_px)
        found, density = self._read(pixels, um_per_px, field, check_scale)
        quality = assess(field.working, density, check_focus, field.mask)
        return [] if quality.foreign else found, quality

    def _read(
        self, pixels: np.ndarray, um_per_px: float, field: Field, check_scale: bool
    ) -> tuple[list[Detection], np.ndarray]:
        """Return the candidates of a frame or of a crop, and a map of bacilli per cell."""
        found, density = self._find(field)
        # If the bacilli are of an unusual size, the frame is read again at a better scale.
        if check_scale and (zoom := magnification(found, um_per_px, field.smear_px)) != 1:
            found, _ = self._find(prepared(pixels, um_per_px * zoom))
        return found, density

    def _find(self, field: Field) -> tuple[list[Detection], np.ndarray]:
        working = field.working
        found, density = [], density_of([], working)
        for (left, x0, x1), (top, y0, y1) in product(*map(_pieces, working.shape[1::-1])):
            piece = working[top : y1 + _CONTEXT_PX, left : x1 + _CONTEXT_PX]
            seen, mapped = self._finder(piece, field.level)
            own = [e for e in seen if x0 <= e.x_px + left < x1 and y0 <= e.y_px + top < y1]
            found += [each.moved(left, top, field.zoom) for each in own]
            part = density[top // STRIDE_PX :, left // STRIDE_PX :]
            mapped = density_of(seen, piece) if mapped is None else mapped
            part[: len(mapped), : mapped.shape[1]] = mapped[: len(part), : part.shape[1]]
        return [each for each in found if field.is_smear(each.x_px, each.y_px)], density


def density_of(found: list[Detection], working: np.ndarray) -> np.ndarray:
    """Count the accepted bacilli in each cell of an image, for a method that makes no such map."""
    density = np.zeros([-(-side // STRIDE_PX) for side in working.shape[:2]], np.float32)
    for each in found:
        row, column = np.minimum((each.y_px, each.x_px), np.subtract(working.shape[:2], 1))
        density[int(row // STRIDE_PX), int(column // STRIDE_PX)] += each.accepted * each.bacilli
    return density


def _load(content: bytes, threads: int) -> tuple[Method, Finder]:
    if not content.startswith(b"{"):
        return "network", TwoStages(content, threads)
    if (method := json.loads(content)["method"]) not in get_args(Method)[1:]:
        raise KeyError(method)
    # scikit-learn and scikit-image take a second to import, which the default method is spared.
    return method, import_module(f"{__package__}.published.{method}").load(content, threads)


def _pieces(side_px: int) -> Iterator[tuple[int, int, int]]:
    """Yield where each piece starts, and the span in which its objects are kept."""
    for start in range(0, side_px, PIECE_PX):
        yield max(start - _CONTEXT_PX, 0), start, min(start + PIECE_PX, side_px)
