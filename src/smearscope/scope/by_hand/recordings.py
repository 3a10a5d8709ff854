"""Turns a video of a stage that was moved by hand into a scan."""

from itertools import chain
from pathlib import Path

from smearscope.analysis.video import Video
from smearscope.errors import InputError
from smearscope.progress import Progress
from smearscope.scope.by_hand.reading import HandReading, HandRequest
from smearscope.scope.result import Result


def import_video(
    file: Path, request: HandRequest, um_per_px: float | None, data: Path, progress: Progress
) -> Result:
    """Read a whole video and store it as a scan. A damaged one is read as far as it can be."""
    video = Video(file)
    first = next(frames := video.frames())
    if um_per_px is None:
        raise InputError(
            f"{file}: a video records no pixel size. Give it with --um-per-px, or measure it on "
            "the station's page for reading by hand."
        )
    reading = HandReading(request, data, first.shape[1::-1], um_per_px)
    try:
        for pixels in chain([first], frames):
            reading.add_frame(pixels, um_per_px)
            progress("Reading the video", video.frames_read, video.stated_frames)
    except BaseException:
        reading.abandon()
        raise
    return reading.finish(file.name, [video.damage] if video.damage else [])
