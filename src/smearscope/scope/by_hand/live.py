"""A reading by hand while it goes on, fed by a camera, a browser or files."""

import io
import logging
import threading
import time
from collections.abc import Callable, Generator
from contextlib import closing
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

from smearscope.analysis.images import decode, decoding, encode, read_rgb
from smearscope.analysis.tracking.tracker import Shot
from smearscope.analysis.video import Video, is_video
from smearscope.errors import InputError, RefusedError, SmearscopeError
from smearscope.scope.by_hand.hints import Hints
from smearscope.scope.by_hand.reading import NO_SMEAR, Counted, HandReading, HandRequest
from smearscope.scope.by_hand.scales import NO_DISC, Scale, ScaleMeter
from smearscope.scope.result import Result

Frames = Generator[np.ndarray, None, None]
_PREVIEW_PX, _PREVIEW_QUALITY = 960, 80
_STOP_S, _PROBLEM_SHOWN_S, _LARGEST_LIVE_PX = 30, 5, 4096


class LiveReading:
    """Any number of cameras, videos and photos may add to it, one at a time.

    When one of them fails, `problem` says why, and all that was read is kept.
    """

    def __init__(self, request: HandRequest, data: Path, scale: Scale, source: str) -> None:
        self.request, self._data, self._source = request, data, source
        self._meter, self._is_consecutive = ScaleMeter(scale), False
        self.problem: str | None = None
        self.used_at_s = self._failed_at_s = time.monotonic()
        self._reading: HandReading | None = None  # made from the first picture
        self._lock, self._stop = threading.Lock(), threading.Event()
        self._feeder = threading.Thread()
        self._video: Video | None = None
        self._hints = Hints()
        self._hint: str | None = None
        self._shot: Shot | None = None
        self._flags: list[str] = []
        self.frames = 0

    @property
    def is_fed(self) -> bool:
        """Whether a camera on this computer, or a video, is being read."""
        return self._feeder.is_alive()

    def follow_camera(self, frames: Frames) -> None:
        """Read a camera's frames in the background, until it fails or the reading ends."""
        self._feed(frames, is_live=True, afterwards=lambda: None)

    def add_live_jpeg(self, jpeg: bytes) -> None:
        """Take in one frame from a browser's camera."""
        if not self.is_fed:
            if time.monotonic() - self._failed_at_s > _PROBLEM_SHOWN_S:
                self.problem = None
            self._guarded(lambda: self._add(_decoded(jpeg), is_live=True))

    def add_file(self, file: Path, name: str) -> None:
        """Read a photo at once, or a video in the background. The file is then deleted."""
        try:
            self._check_is_free()
            if is_video(file):
                return self._add_video(Video(file, name), file, name)
            self.problem, readable_before = None, self._readable_shots
            self._add(read_rgb(file, colour_needed=True), is_photo=True)
            if self._readable_shots == readable_before:
                self.problem = NO_SMEAR.format(name=name)
        except BaseException as error:
            file.unlink()
            if isinstance(error, InputError):
                raise InputError(f"{name}: {str(error).removeprefix(f'{file}: ')}") from error
            raise
        return file.unlink()

    def state(self, known_views: int = -1) -> dict[str, Any]:
        """Return what the page shows. The trail is left out if the caller has it already."""
        self.used_at_s = time.monotonic()
        reading, shot, video = self._reading, self._shot, self._video
        counted = reading.counted if reading else Counted()
        state: dict[str, Any] = {
            "slide_id": self.request.slide_id,
            "is_fed": self.is_fed,
            "video_share": video.frames_read / max(video.stated_frames, 1) if video else None,
            "problem": self.problem,
            "hint": self._hint,
            "standard_fields": counted.standard_fields,
            "fields_wanted": counted.fields_wanted,
            "grade": counted.grade,
            "accepted": counted.accepted,
            "doubtful": counted.doubtful,
            "views": counted.views,
            "rings": [],
        }
        if counted.views != known_views:
            state["trail"] = [(round(at.real), round(at.imag), kind) for at, kind in counted.trail]
        if reading is None or shot is None:
            return state
        frame_um = complex(*reading.frame_px) * reading.um_per_px
        state["frame_um"] = frame_um.real, frame_um.imag
        if counted.position and counted.position.run == shot.position.run:
            moved_um = shot.position.place_um - counted.position.place_um
            here_um = counted.trail_place_um + counted.trail_turn * moved_um
            state["here_um"] = here_um.real, here_um.imag
            for place_um, each in counted.objects:
                at_um = place_um - moved_um + frame_um / 2
                if each.state != "rejected":
                    state["rings"].append((round(at_um.real, 1), round(at_um.imag, 1), each.state))
        return state

    def preview(self) -> bytes | None:
        """Return the latest frame as a small JPEG."""
        if (shot := self._shot) is None:
            return None
        zoom = min(_PREVIEW_PX / max(shot.pixels.shape), 1)
        return encode(cv2.resize(shot.pixels, None, fx=zoom, fy=zoom), ".jpg", _PREVIEW_QUALITY)

    def finish(self) -> Result:
        """Stop whatever feeds it, and store the scan."""
        if (reading := self._close()) is None:
            raise InputError("No picture of the slide was given, so nothing has been stored.")
        return reading.finish(self._source, self._flags)

    def abandon(self) -> None:
        if reading := self._close():
            reading.abandon()

    @property
    def _readable_shots(self) -> int:
        return reading.readable_shots if (reading := self._reading) else 0

    def _close(self) -> HandReading | None:
        self._stop.set()
        if self.is_fed:
            self._feeder.join(_STOP_S)
        with self._lock:
            reading, self._reading = self._reading, None
        return reading

    def _check_is_free(self) -> None:
        if self.is_fed:
            raise RefusedError("A camera or a video is still being read.")

    def _add_video(self, video: Video, file: Path, name: str) -> None:
        def afterwards() -> None:
            file.unlink()
            self._video = None
            if self._stop.is_set():
                self._flags.append("A video was not read to its end.")
            elif not self.problem and video.damage:
                self.problem = video.damage
                self._flags.append(video.damage)
            elif not self.problem and self.frames == frames_before:
                self.problem = f"{name}: {NO_DISC}"
            elif not self.problem and self._readable_shots == readable_before:
                self.problem = NO_SMEAR.format(name=name)

        self._video, frames_before, readable_before = video, self.frames, self._readable_shots
        self._feed(video.frames(), is_live=False, afterwards=afterwards)

    def _feed(self, frames: Frames, is_live: bool, afterwards: Callable[[], None]) -> None:
        def read() -> None:
            with closing(frames):
                for pixels in frames:
                    if self._stop.is_set():
                        return
                    self.used_at_s = self.used_at_s if is_live else time.monotonic()
                    self._add(pixels, is_live=is_live)

        def run() -> None:
            self._guarded(read)
            self._guarded(self._catch_up)
            self._hint = None
            afterwards()

        with self._lock:
            self._check_is_free()
            self.problem, self._is_consecutive = None, False
            self._feeder = threading.Thread(target=run, daemon=True)
            self._feeder.start()

    def _guarded(self, step: Callable[[], None]) -> None:
        """Turn a step's failure into a `problem`, so that the reading itself goes on."""
        try:
            step()
            return
        except SmearscopeError as error:
            self.problem = str(error)
        except OSError as error:
            self.problem = f"The disk cannot be used: {error.strerror}."
        except Exception:
            logging.getLogger(__name__).exception("A defect stopped a reading by hand")
            self.problem = "A defect in Smearscope stopped the reading. What was read is kept."
        self._failed_at_s = time.monotonic()

    def _catch_up(self) -> None:
        with self._lock:
            if self._reading:
                self._reading.catch_up()

    def _add(self, pixels: np.ndarray, is_live: bool = False, is_photo: bool = False) -> None:
        with self._lock:
            if self._stop.is_set():
                raise RefusedError("This reading has ended.")
            um_per_px = self._meter.pixel_size_um(pixels, self._is_consecutive and not is_photo)
            self._is_consecutive = not is_photo
            if um_per_px is None:
                if is_photo:
                    raise InputError(NO_DISC)
                self._hint = NO_DISC
                return
            if self._reading is None:
                self._reading = HandReading(
                    self.request, self._data, pixels.shape[1::-1], um_per_px
                )
            if is_photo:
                shot, self._hint = self._reading.add_photo(pixels, um_per_px), None
                self._reading.wait_for_analysis()
            else:
                shot = self._reading.add_frame(pixels, um_per_px, is_live)
                self._hint = self._hints.after(shot, self._reading)
            self._shot, self.frames = shot, self.frames + 1


def _decoded(jpeg: bytes) -> np.ndarray:
    with decoding(Path("A frame from the camera"), "not a JPEG image"):
        if max(Image.open(io.BytesIO(jpeg), formats=["JPEG"]).size) > _LARGEST_LIVE_PX:
            raise InputError(f"A camera's frames may have {_LARGEST_LIVE_PX} pixels a side.")
        if (pixels := decode(jpeg)).ndim != 3:
            raise ValueError
    return pixels
