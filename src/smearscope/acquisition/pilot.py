"""Runs the low-power pass, which tiles the search area and turns the tiles into a map."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from pydantic import Field

from smearscope.acquisition.autofocus import Autofocus, with_next
from smearscope.acquisition.frames import FrameStream
from smearscope.acquisition.operator import Operator
from smearscope.acquisition.reader import SlideReader
from smearscope.analysis import smear_map, texture
from smearscope.analysis.images import encode, read_rgb
from smearscope.analysis.outlines import merge_nearby
from smearscope.analysis.stitching.mosaic import JPEG_QUALITY, write_mosaic
from smearscope.analysis.stitching.registration import Registration
from smearscope.analysis.stitching.shading import FlatField, estimate_light
from smearscope.drivers.microscope import Frame, Microscope
from smearscope.drivers.rig import Rig
from smearscope.errors import InputError
from smearscope.frozen import Frozen
from smearscope.scans.folder import ScanFolder
from smearscope.scans.manifest import MapRecord

MAX_TILES = 5000
_STAGE_ERROR_UM = 25  # the most by which a step between neighbours may be wrong
_SPOOL_QUALITY, _COMPACT_QUALITY = 93, 65
_COMPACT_UM_PER_PX = 1.9  # still shows where pus cells and mucus lie
_SPOT_UM = 8  # sightings closer than this are one


class SurveySettings(Frozen):
    """The `[survey]` table of a protocol file."""

    overlap: float = Field(default=0.07, ge=0.03, le=0.5)


def tile_centres(microscope: Microscope, settings: SurveySettings) -> np.ndarray:
    """Return the stage positions of the pilot's tiles, in the order of their visits."""
    rig = microscope.rig
    if rig.objectives.pilot is None:
        return np.empty((0, 2))
    size_um = np.multiply(microscope.frame_px, rig.objectives.pilot.um_per_px)
    return serpentine(rig, "pilot", size_um, size_um * (1 - settings.overlap), MAX_TILES)


def serpentine(
    rig: Rig, key: str, size_um: np.ndarray, step_um: np.ndarray, most: int
) -> np.ndarray:
    """Return the centres of frames that cover the search area through the objective `key`.

    The path steps along the frame's short side, which is the quicker move.
    """
    low_um, high_um = np.reshape(rig.slide.search_area_um, (2, 2))
    span_um = np.maximum(high_um - low_um - size_um, 0)
    counts = np.ceil(span_um / step_um).astype(int) + 1
    if counts.prod() > most:
        raise InputError(
            f"slide.search_area_um would take {counts.prod()} {key} tiles, and the limit is "
            f"{most}; check it and objectives.{key}.um_per_px"
        )
    middle_um = (low_um + high_um) / 2
    grid = np.stack(
        np.meshgrid(*map(np.linspace, middle_um - span_um / 2, middle_um + span_um / 2, counts)), -1
    )
    if size_um[1] < size_um[0]:
        grid = grid.swapaxes(0, 1)
    return np.concatenate([line[:: -1 if odd % 2 else 1] for odd, line in enumerate(grid)])


@dataclass(frozen=True)
class Survey:
    """The pilot's tiles and their positions. The tiles stay on disk until the map is written."""

    smear_map: smear_map.SmearMap
    corners_px: np.ndarray  # stage coordinates, in pilot pixels
    matched: np.ndarray
    light: np.ndarray
    size_px: tuple[int, int]
    um_per_px: float
    spool: Path
    binning: int  # of the tiles in the spool, and so of the map

    def write_map(self, folder: ScanFolder, check: Callable[[], None]) -> MapRecord:
        """Stitch the tiles into the scan's map, and delete them.

        `check` may raise to abandon the map, which then leaves nothing behind.
        """
        width, height = (side_px // self.binning for side_px in self.size_px)
        correct, file = FlatField(self.light, (width, height)), folder.path / "map.ome.tif"

        def load(index: int) -> np.ndarray:
            check()
            return correct(read_rgb(self.spool / f"{index}.jpg"))

        try:
            write_mosaic(
                file,
                load,
                self.corners_px / self.binning,
                np.array((width, height)),
                self.um_per_px * self.binning,
                JPEG_QUALITY if self.binning == 1 else _COMPACT_QUALITY,
            )
        except BaseException:
            file.unlink(missing_ok=True)
            raise
        finally:
            shutil.rmtree(self.spool)
        edges_px = np.r_[self.corners_px.min(axis=0), self.corners_px.max(axis=0) + self.size_px]
        return MapRecord(
            image=file.name,
            overview=folder.save_image("overview.jpg", self.smear_map.colour),
            area_um=(edges_px * self.um_per_px).tolist(),
            tiles=len(self.matched),
            matched_tiles=int(self.matched.sum()),
        )


def survey(
    autofocus: Autofocus,
    centres_um: np.ndarray,
    spool: Path,
    operator: Operator,
    reader: SlideReader,
) -> Survey:
    """Take a tile at each position, and work out where the tiles and the smear lie."""
    size_px, um_per_px = (
        autofocus.focus_camera.microscope.frame_px,
        autofocus.focus_camera.objective.um_per_px,
    )
    half_px, cell_px = np.divide(size_px, 2), smear_map.cell_px(um_per_px)
    reach_px = round(_STAGE_ERROR_UM / um_per_px) + 4
    registration = Registration(centres_um / um_per_px - half_px, np.array(size_px), reach_px)
    thumbnails: list[smear_map.Thumbnail] = []
    reported_um: list[tuple[float, float]] = []
    binning = max(round(_COMPACT_UM_PER_PX / um_per_px), 1) if reader.compact_images else 1

    spots_px: list[np.ndarray] = []

    def spot(tile: Frame) -> None:
        found = reader.spot(tile.pixels, um_per_px)
        # An object that a tile's edge cuts is seen whole in the next tile.
        spots_px.append(
            found[np.all(np.abs(found - half_px) < half_px - _SPOT_UM / um_per_px, axis=1)]
        )

    def register(tile: Frame) -> None:
        registration.add(len(thumbnails), tile.pixels)
        thumbnails.append(smear_map.thumbnail(tile.pixels, cell_px))

    def write(tile: Frame) -> None:
        pixels = texture.shrink(tile.pixels, binning)
        (spool / f"{len(reported_um)}.jpg").write_bytes(encode(pixels, ".jpg", _SPOOL_QUALITY))
        reported_um.append((tile.x_um, tile.y_um))

    spool.mkdir()
    try:
        with FrameStream(registration=register, writer=write, spotter=spot) as stream:
            for done, (place_um, next_um) in enumerate(with_next(centres_um), 1):
                stream.send(autofocus.acquire_tile(*place_um, next_um).frame)
                operator.progress("Mapping the slide", done, len(centres_um))
    except BaseException:
        shutil.rmtree(spool)
        raise
    corners_px, matched = registration.solve(np.array(reported_um) / um_per_px - half_px)
    # The map is drawn where the stage must be for the detail objective to see each place.
    corners_px += np.divide(
        autofocus.focus_camera.microscope.rig.objectives.detail.offset_um[:2], um_per_px
    )
    light = estimate_light(thumbnails)
    overview = smear_map.assemble(thumbnails, light, corners_px * um_per_px, cell_px * um_per_px)
    spots_um = np.concatenate(list(map(np.add, spots_px, corners_px))) * um_per_px
    overview = replace(overview, spots_um=merge_nearby(spots_um, _SPOT_UM))
    return Survey(overview, corners_px, matched, light, size_px, um_per_px, spool, binning)
