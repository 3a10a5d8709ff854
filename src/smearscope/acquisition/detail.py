"""Runs the high-power pass, which visits an assay's targets until the assay has seen enough."""

from smearscope.acquisition.autofocus import Autofocus, with_next
from smearscope.acquisition.frames import FrameStream
from smearscope.acquisition.operator import Operator
from smearscope.acquisition.reader import SlideReader
from smearscope.acquisition.stage_check import StageCheck
from smearscope.analysis.smear_map import SmearMap
from smearscope.drivers.microscope import Frame
from smearscope.scans.compact_jpeg import compact_jpeg
from smearscope.scans.folder import ScanFolder, field_image


def read_fields(
    autofocus: Autofocus,
    reader: SlideReader,
    smear_map: SmearMap,
    check: StageCheck,
    folder: ScanFolder,
    operator: Operator,
) -> None:
    """Visit the reader's targets, and send each focused frame to be analysed and stored.

    The reader is asked whether to go on only when analysis has caught up, so timing never changes a
    result.
    """

    def write(field: Frame) -> None:
        name, um_per_px = field_image(field.number), autofocus.focus_camera.objective.um_per_px
        if reader.compact_images:
            folder.save(name, compact_jpeg(field.pixels, um_per_px))
        else:
            folder.save_image(name, field.pixels)

    wanted = reader.visits_wanted()
    with FrameStream(classifier=reader.analyse, writer=write) as stream:
        for run in reader.targets(smear_map):
            for place_um, next_um in with_next(run):
                shot, miss = autofocus.acquire(*place_um, not smear_map.coarse, next_um)
                if miss and miss != "blurred":  # which is no fault of the smear's
                    reader.missed(miss)
                elif not miss:
                    check.check_at(shot)
                    stream.send(shot.frame)
                wanted -= 1
                if wanted == 0:
                    stream.drain()
                    wanted = reader.visits_wanted()
                operator.progress("Reading fields", *reader.progress())
                if wanted == 0:
                    return
                if miss == "empty" and smear_map.coarse:
                    break  # this run has left the smear, or never was on it
