"""Videos of a simulated hand, and the truth about what they showed. The benchmarks use them too."""

from itertools import islice

import cv2
import numpy as np

from smearscope.simulators.hand import Hand, HandCamera, good_start_um, is_readable
from smearscope.simulators.settings import SlideSettings
from smearscope.simulators.tray import Specimen
from smearscope.simulators.truth import IN_FOCUS_UM

_CELL_UM = 2


def hand_camera(frame_px=(480, 320), um_per_px=0.186, disc_um=None, seed=0, **slide):
    on_stage = Specimen(None, SlideSettings(seed=seed, **slide)).slide
    return HandCamera(on_stage, frame_px, um_per_px, disc_um=disc_um, seed=seed)


def hand_moments(camera, frames, frames_per_s=15, seed=0):
    hand = Hand(camera.slide.geometry, good_start_um(camera), camera.view_um, seed)
    return list(islice(hand.moments(frames_per_s), frames))


def film(path, camera, moments, frames_per_s=15):
    """Write an MPEG-4 video."""
    codec = cv2.VideoWriter.fourcc(*"mp4v")
    writer = cv2.VideoWriter(str(path), codec, frames_per_s, camera.frame_px)
    for moment in moments:
        writer.write(cv2.cvtColor(camera.frame(moment), cv2.COLOR_RGB2BGR))
    writer.release()
    return path


def blur_um(camera, moment):
    """The defocus that would blur a frame as much as its true defocus and its motion do."""
    # Defocus blurs by half its size at this aperture, and a streak by its standard deviation.
    streak_um = abs(moment.velocity_um_s) * camera.exposure_s
    return np.hypot(moment.defocus_um, 2 * streak_um / 12**0.5)


def area_in_focus_mm2(camera, moments):
    """The smear that some frame showed with no more blur than at the limit of focus."""
    half_um = np.multiply(camera.frame_px, camera.um_per_px) / 2
    cells = []
    for moment in moments:
        if blur_um(camera, moment) <= IN_FOCUS_UM:
            at = np.array([moment.place_um.real, moment.place_um.imag])
            first, last = np.ceil([(at - half_um) / _CELL_UM, (at + half_um) / _CELL_UM])
            xs, ys = map(np.arange, first, last)
            seen = (xs + 1j * ys[:, None]).ravel()
            cells.append(seen[2 * abs(seen * _CELL_UM - moment.place_um) < (camera.disc_um or 1e9)])
    places_um = np.unique(np.concatenate([[], *cells])) * _CELL_UM
    parts = np.array_split(places_um, len(places_um) // 50_000 + 1)
    return sum(is_readable(camera, part).sum() for part in parts) * _CELL_UM**2 / 1e6


def bacilli_in_focus(camera, moments):
    """Count the bacilli of a generated slide that some full frame showed in focus."""
    places_um, half_um = set(), camera.view_um / 2
    for moment in moments:
        if blur_um(camera, moment) <= IN_FOCUS_UM:
            low, high = moment.place_um - half_um, moment.place_um + half_um
            bodies = camera.slide.bodies_in((low.real, low.imag, high.real, high.imag))
            places_um |= set(bodies[bodies["group_size"] > 0][["x_um", "y_um"]].tolist())
    return len(places_um)


def moment_of(image, thumbnails):
    """The index of the frame that a stored field was, given `small` copies of all frames."""
    return int(np.abs(thumbnails - small(image)).sum(axis=1).argmin())


def small(pixels):
    return cv2.resize(pixels[..., 1], (32, 24), interpolation=cv2.INTER_AREA).astype("i2").ravel()


def counted_twice(scan, moments, thumbnails):
    """The accepted bacilli that truly lie on one accepted in another field, and all accepted."""
    manifest = scan.manifest
    accepted = [each for each in manifest.findings.objects if each.state == "accepted"]
    wanted = {each.field for each in accepted}
    middles_um = {
        field.number: moments[moment_of(field.image, thumbnails)].place_um
        for field in scan.fields
        if field.number in wanted
    }
    places_px = np.array([complex(each.x_px, each.y_px) for each in accepted], complex)
    places_um = (places_px - complex(*manifest.frame_px) / 2) * manifest.um_per_px
    places_um += np.array([middles_um[each.field] for each in accepted], complex)
    fields, counts = (np.array([getattr(e, key) for e in accepted]) for key in ("field", "count"))
    is_same = (abs(places_um[:, None] - places_um) < 1.5) & (fields[:, None] > fields)
    return int(counts[is_same.any(axis=1)].sum()), int(counts.sum())
