"""The high-power pass: visit an assay's targets until it has seen enough."""

from smearscope.analysis.smear_map import SmearMap
from smearscope.drivers.microscope import Frame
from smearscope.scope.acquisition.assay import Assay
from smearscope.scope.acquisition.autofocus import Autofocus, with_next
from smearscope.scope.acquisition.frames import FrameStream
from smearscope.scope.acquisition.operator import Operator
from smearscope.scope.acquisition.stage_check import StageCheck
from smearscope.scope.storage.folder import ScanFolder, field_image


def read_fields(
    autofocus: Autofocus,
    assay: Assay,
    smear_map: SmearMap,
    check: StageCheck,
    folder: ScanFolder,
    operator: Operator,
) -> None:
    """The assay is asked only when analysis has caught up, so timing never changes a result."""

    def write(field: Frame) -> None:
        folder.save_image(field_image(field.number), field.pixels)

    wanted = assay.visits_wanted()
    with FrameStream(classifier=assay.analyse, writer=write) as stream:
        for run in assay.targets(smear_map):
            for place_um, next_um in with_next(run):
                shot, miss = autofocus.acquire(*place_um, not smear_map.coarse, next_um)
                if miss and miss != "blurred":  # which is no fault of the smear's
                    assay.missed(miss)
                elif not miss:
                    check.consider(shot)
                    stream.send(shot.frame)
                wanted -= 1
                if wanted == 0:
                    stream.drain()
                    wanted = assay.visits_wanted()
                operator.progress("Reading fields", *assay.progress())
                if wanted == 0:
                    return
                if miss == "empty" and smear_map.coarse:
                    break  # this run has left the smear, or never was on it
