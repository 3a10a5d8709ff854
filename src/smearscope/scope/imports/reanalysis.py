"""Analyses a stored scan's fields with another model, without changing that scan."""

from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from smearscope.analysis.bacilli.jobs import Examiner
from smearscope.analysis.images import read_rgb
from smearscope.analysis.sections import exports
from smearscope.analysis.sections.layout import Layout, Tile
from smearscope.analysis.workers import Workers
from smearscope.progress import Progress
from smearscope.scans.folder import TISSUE_MASK, ScanFolder
from smearscope.scans.manifest import FORMAT_VERSION, Manifest, MapRecord
from smearscope.scope.imports.results import finish
from smearscope.scope.imports.sources import AnalysisJob, read_images, read_tiles


def reanalyse(
    stored: Path, old: Manifest, examiner: Examiner, workers: Workers, progress: Progress
) -> tuple[Manifest, Path]:
    """Store a new scan that has its own objects and report, and uses the old one's images."""
    fields, examiner = old.findings.fields, replace(examiner, check_focus=bool(old.source))
    record = dict(old) | {
        "format_version": FORMAT_VERSION,
        "reanalysis_of": old.scan_id,
        "started_at": datetime.now(UTC),
        "flags": (f"A re-analysis by {examiner.method}, from stored images.", *old.flags),
        "order": None,
        "batch_id": None,
    }
    with ScanFolder.create(stored.parents[1]) as folder:
        job = AnalysisJob(examiner, workers, progress, folder, old.findings.standard_field_mm2)
        if old.map and old.map.heat_map:
            read, section = read_tiles(job, stored, _layout(stored, old, old.map))
            folder.save_image(old.map.heat_map, exports.heat_map(section))
        else:
            stage_moved = old.by_hand or not old.source
            files = [stored / field.image for field in fields]
            read = read_images(job, files, fields, old.frame_px, old.um_per_px, stage_moved)
        # New objects cannot make up for what stopped a microscope, or for fields it failed to get.
        cut_short = old.status != "complete" and not old.source
        return finish(
            folder,
            examiner.version,
            read,
            record,
            stored,
            old.findings.reason if cut_short else None,
        ), folder.path


def _layout(stored: Path, old: Manifest, slide: MapRecord) -> Layout:
    side_px, tiles = old.frame_px[0], []
    for field in old.findings.fields:
        x_px, y_px = (round(um / old.um_per_px - side_px / 2) for um in (field.x_um, field.y_um))
        tiles.append(Tile(x_px, y_px, (stored / field.image).resolve()))
    width, height = np.rint(np.divide(slide.area_um[2:], old.um_per_px)).astype(int).tolist()
    overview, tissue = read_rgb(stored / slide.overview), read_rgb(stored / TISSUE_MASK)[..., 0] > 0
    return Layout(
        (width, height), old.um_per_px, overview, tissue, tiles, side_px, old.rig["margin_px"]
    )
