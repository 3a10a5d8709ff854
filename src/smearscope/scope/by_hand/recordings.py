"""Turns a video or photos of a slide that was moved by hand into a scan."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from smearscope.analysis.images import gather, read_rgb
from smearscope.analysis.video import Video, is_video
from smearscope.errors import InputError
from smearscope.progress import Progress
from smearscope.scope.by_hand.reading import NO_SMEAR, HandReading, HandRequest
from smearscope.scope.by_hand.scales import NO_DISC, Scale, ScaleMeter
from smearscope.scope.result import Result

_Picture = tuple[str | None, np.ndarray]  # with its file's name, if it is a photo


def import_recording(
    source: Path, request: HandRequest, scale: Scale, data: Path, progress: Progress
) -> Result:
    """Read a video or a folder of photos, and store it as a scan."""
    flags: list[str] = []
    meter, reading = ScaleMeter(scale), None
    pictures = _frames if is_video(source) else _photos
    try:
        for name, pixels in pictures(source, progress, flags):
            if (um_per_px := meter.pixel_size_um(pixels, is_video(source))) is None:
                continue
            reading = reading or HandReading(request, data, pixels.shape[1::-1], um_per_px)
            if name:
                reading.add_photo(pixels, um_per_px, name)
            else:
                reading.add_frame(pixels, um_per_px)
        if reading is None:
            raise InputError(f"{source}: {NO_DISC}")
        reading.catch_up()
    except BaseException:
        if reading:
            reading.abandon()
        raise
    if not reading.readable_shots:
        flags.append(NO_SMEAR.format(name=source.name))
    return reading.finish(source.name, flags)


def _frames(file: Path, progress: Progress, flags: list[str]) -> Iterator[_Picture]:
    """Yield a video's frames. A damaged one is read as far as it can be, and flagged."""
    for pixels in (video := Video(file)).frames():
        yield None, pixels
        progress("Reading the video", video.frames_read, video.stated_frames)
    if video.damage:
        flags.append(video.damage)


def _photos(folder: Path, progress: Progress, flags: list[str]) -> Iterator[_Picture]:
    files = gather([folder], note=flags.append)
    for done, file in enumerate(files, 1):
        name = file.relative_to(folder) if folder.is_dir() else Path(file.name)
        yield name.as_posix(), read_rgb(file, colour_needed=True)
        progress("Reading photos", done, len(files))
