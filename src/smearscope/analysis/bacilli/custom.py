"""Use any Python function as the bacillus detector."""

import hashlib
import inspect
import pkgutil
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from threading import Lock

import numpy as np

from smearscope.analysis.bacilli.detector import Detector, density_of
from smearscope.analysis.bacilli.field import Field
from smearscope.analysis.bacilli.finding import Detection, Scoring
from smearscope.errors import InputError, SmearscopeError

# Takes RGB pixels and their size. Gives x_px, y_px, score and optionally a number of bacilli.
DetectorFunction = Callable[[np.ndarray, float], Iterable[Sequence[float]]]
_HALF_BOX_UM = 2.7


class FunctionDetector(Detector):
    """Finds objects with a user's function. Smearscope still judges the field's quality."""

    def __init__(self, function: DetectorFunction | str) -> None:
        """Take the function itself, or its name as `module:function`."""
        if isinstance(function, str):
            self.method, self._function = function, _imported(function)
        else:
            self.method, self._function = getattr(function, "__name__", "a function"), function
        if not callable(self._function):
            raise InputError(f"The detector {self.method} is not a function.")
        source = b""
        with suppress(TypeError, OSError):  # one that was typed at a prompt has no file
            source = Path(inspect.getfile(inspect.getmodule(self._function) or object)).read_bytes()
        self.version = hashlib.sha256(self.method.encode() + source).hexdigest()[:12]
        self.accept_score, self.doubt_score = Scoring().accept_score, Scoring().doubt_score
        self._one_at_a_time = Lock()

    def _read(
        self, pixels: np.ndarray, um_per_px: float, field: Field, check_scale: bool
    ) -> tuple[list[Detection], np.ndarray]:
        try:
            with self._one_at_a_time:
                rows = list(self._function(pixels.copy(), um_per_px))
            found = [self._detection(row, pixels.shape, um_per_px) for row in rows]
        except Exception as error:  # whatever went wrong, it must not pass for an empty field
            raise SmearscopeError(f"The detector {self.method} failed: {error!r}") from error
        found = [each for each in found if field.is_smear(each.x_px, each.y_px)]
        to_working = 1 / field.zoom[0], 1 / field.zoom[1]
        return found, density_of([each.moved(0, 0, to_working) for each in found], field.working)

    def _detection(
        self, row: Sequence[float], shape: tuple[int, ...], um_per_px: float
    ) -> Detection:
        x_px, y_px, score, count = map(float, row if len(row) == 4 else (*row, 1))
        if not (0 <= x_px <= shape[1] and 0 <= y_px <= shape[0] and 0 <= score <= 1 <= count):
            raise ValueError(
                f"{tuple(row)} needs a place in the image, a score from 0 to 1, "
                "and a count of 1 or more"
            )
        half_px, bacilli = _HALF_BOX_UM / um_per_px, round(count)
        return Detection(
            x_px,
            y_px,
            (x_px - half_px, y_px - half_px, x_px + half_px, y_px + half_px),
            score,
            "cluster" if bacilli > 1 else "single",
            bacilli,
            score >= self.accept_score,
        )


def _imported(name: str) -> DetectorFunction:
    try:
        return pkgutil.resolve_name(name)
    except Exception as error:  # importing runs the user's module
        raise InputError(
            f"The detector {name} cannot be imported: {error!r}. Write it as module:function, "
            "and install the module or put its folder on PYTHONPATH."
        ) from error
