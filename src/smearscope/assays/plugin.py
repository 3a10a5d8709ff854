"""What an assay must provide. It is found through the entry point group `smearscope.assays`."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from smearscope.assays.rules import Rules
from smearscope.errors import InputError
from smearscope.frozen import Frozen
from smearscope.scans.manifest import FieldRecord, Findings, ObjectRecord

if TYPE_CHECKING:  # the laboratory loads every assay, and needs no microscope and no model
    from smearscope.acquisition.reader import SlideReader
    from smearscope.analysis.bacilli.jobs import Examiner
    from smearscope.drivers.rig import Rig
    from smearscope.scans.folder import ScanFolder


class ScanPlan(NamedTuple):
    # Makes the reader of one slide, from the rig, the camera's frame in pixels, and the folder.
    start: Callable[["Rig", tuple[int, int], "ScanFolder"], "SlideReader"]
    expected_fields: int  # about how many will be stored, so that the disk can be checked
    model: str  # the version of what finds the objects


class Assay:
    """One kind of examination. Its name is that of its entry point."""

    rules: ClassVar[Rules]
    label: ClassVar[str | None] = None  # on the Scan page; None if no microscope can scan for it
    settings: ClassVar[type[Frozen]] = Frozen  # of its table in a protocol file
    settings_table: ClassVar[str | None] = None  # names another assay's table, to share that
    simulated_smear: ClassVar[str] = "sputum"  # what a simulated rig makes for it by default

    def plan_scan(self, settings: Any, fields: int | None) -> ScanPlan:
        """Load whatever a scan needs, or raise `InputError`. It is called before anything moves.

        `fields` is the number of standard fields that the user has asked for, if any.
        """
        raise InputError("This assay is for imported images, and cannot be scanned.")


class ImageAssay(Assay):
    """An assay that can also be applied to image files, and again to stored scans."""

    can_be_read_by_hand: ClassVar[bool] = False  # then it must also give `fields_wanted`

    def examiner(self, settings: Any) -> "Examiner":
        """Return what finds the objects in each image, and judges what is readable in it."""
        raise NotImplementedError

    def standard_field_mm2(self, settings: Any) -> float:
        raise NotImplementedError

    def conclude_images(
        self,
        protocol: Mapping[str, Any],
        fields: Sequence[FieldRecord],
        objects: Sequence[ObjectRecord],
        areas_mm2: Mapping[Any, float],
        model: str,
    ) -> Findings:
        """Sum up what was found. `areas_mm2` is by fault, with the readable area under None."""
        raise NotImplementedError

    def fields_wanted(
        self,
        protocol: Mapping[str, Any],
        fields: Sequence[FieldRecord],
        objects: Sequence[ObjectRecord],
    ) -> float:
        """Return how many standard fields a result needs, going by what has been found so far."""
        raise NotImplementedError
