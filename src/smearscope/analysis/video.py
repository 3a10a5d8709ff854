"""Reading the frames of a video file."""

import os
from collections.abc import Generator
from pathlib import Path

import cv2
import numpy as np

from smearscope.errors import InputError

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".3gp", ".avi", ".mkv", ".webm", ".wmv", ".mts", ".mpg", ".mpeg"}
)
# FFmpeg tells a file's kind from its content, and a playlist would make it open other files.
_FFMPEG_OPTIONS = "protocol_whitelist;file|format_whitelist;mov,avi,matroska,asf,mpegts,mpeg"
_LARGEST_SIDE_PX, _MOST_FRAMES = 8192, 500_000
_MOST_BAD_FRAMES = 30  # in a row, before the rest of the file is given up
_COUNT_TOLERANCE = 0.03  # some containers only estimate their number of frames


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES and not path.is_dir()


class Video:
    """An open video. Its frames are upright, as a player shows them."""

    def __init__(self, path: Path, name: str | None = None) -> None:
        """`name` is what messages call the file, if that is not its path."""
        self._name = name or str(path)
        path.open("rb").close()  # a missing or forbidden file gets the system's own message
        os.environ["OPENCV_FFMPEG_CAPTURE_OPTIONS"] = _FFMPEG_OPTIONS
        os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
        self._capture = cv2.VideoCapture(str(path.resolve()), cv2.CAP_FFMPEG)
        self._capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        self.stated_frames = max(int(self._capture.get(cv2.CAP_PROP_FRAME_COUNT)), 0)
        self.frames_read = 0
        sides_px = map(self._capture.get, (cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT))
        if max(sides_px) > _LARGEST_SIDE_PX or self.stated_frames > _MOST_FRAMES:
            raise InputError(
                f"{self._name}: a video may have {_MOST_FRAMES} frames of {_LARGEST_SIDE_PX} "
                "pixels a side, and this one is larger."
            )

    def frames(self) -> Generator[np.ndarray, None, None]:
        """Yield each frame as RGB, passing over damaged ones, and then close the file."""
        bad_frames = 0
        try:
            while bad_frames < _MOST_BAD_FRAMES and self.frames_read < _MOST_FRAMES:
                is_sound, pixels = self._capture.read()
                bad_frames = 0 if is_sound else bad_frames + 1
                if is_sound:
                    self.frames_read += 1
                    yield cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB, pixels)
        finally:
            self._capture.release()
        if not self.frames_read:
            raise InputError(
                f"{self._name}: damaged, or not a video that can be read. If it is a phone's "
                "video, its copy may have been cut off, so copy it again."
            )

    @property
    def damage(self) -> str | None:
        """Say, once it has been read, whether a part of the file could not be."""
        if self.frames_read >= (1 - _COUNT_TOLERANCE) * self.stated_frames - 2:
            return None
        return (
            f"{Path(self._name).name} may be damaged or cut off: only {self.frames_read} of its "
            f"{self.stated_frames} frames could be read."
        )
