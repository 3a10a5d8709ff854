"""Exports a scan as a DICOM whole-slide study, with a series for the map and for each field."""

import copy
import re
import uuid
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from PIL import ImageCms
from pydicom import Dataset, FileMetaDataset
from pydicom.encaps import encapsulate
from pydicom.uid import JPEGBaseline8Bit, VLWholeSlideMicroscopyImageStorage
from pydicom.valuerep import DSfloat

from smearscope.lab.exports.images import Image, Level, images_of
from smearscope.lab.review.case import Case
from smearscope.progress import Progress, tracked
from smearscope.version import VERSION

_DEPTH_UM = 1  # DICOM requires an imaged depth, and that of a single plane is not known


def write(case: Case, folder: Path, anonymous: bool, progress: Progress) -> None:
    """Write a folder for each series, with a file for each level of resolution.

    A scan gets the same identifiers each time that it is exported. An anonymous export gets random
    ones, which cannot be traced to the scan.
    """
    seed = uuid.uuid4() if anonymous else uuid.uuid5(uuid.NAMESPACE_OID, case.scan_id)
    common = _study(case, seed, anonymous)
    for series, image in enumerate(tracked(progress, "Writing images", images_of(case)), 1):
        (folder / image.name).mkdir(parents=True)
        for number, level in enumerate(image.levels):
            instance = copy.deepcopy(common)
            instance.update(_pixels(image, level, number))
            instance.SeriesInstanceUID, instance.SOPInstanceUID = (
                _uid(seed, image.name),
                _uid(seed, image.name, number),
            )
            instance.SeriesNumber, instance.SeriesDescription, instance.InstanceNumber = (
                series,
                image.name,
                number + 1,
            )
            instance.file_meta = FileMetaDataset()
            instance.file_meta.TransferSyntaxUID = JPEGBaseline8Bit
            instance.save_as(folder / image.name / f"level-{number}.dcm", enforce_file_format=True)


def _study(case: Case, seed: uuid.UUID, anonymous: bool) -> Dataset:
    slide = "anonymous" if anonymous else _text(case.manifest.slide_id)
    at = datetime(2000, 1, 1, tzinfo=UTC) if anonymous else case.manifest.started_at.astimezone(UTC)
    light = _item(
        OpticalPathIdentifier="1",
        IlluminationTypeCodeSequence=_code("111744", "DCM", "Brightfield illumination"),
        IlluminationColorCodeSequence=_code("414298005", "SCT", "Full Spectrum"),
        ICCProfile=ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes(),
    )
    specimen = _item(
        SpecimenIdentifier=slide,
        SpecimenUID=_uid(seed, "specimen"),
        IssuerOfTheSpecimenIdentifierSequence=[],
        SpecimenPreparationSequence=[],
    )
    study = _item(
        SpecificCharacterSet="ISO_IR 192",
        SOPClassUID=VLWholeSlideMicroscopyImageStorage,
        Modality="SM",
        **dict.fromkeys(
            ("PatientName", "PatientID", "PatientBirthDate", "PatientSex", "AccessionNumber"), ""
        ),
        **dict.fromkeys(("ReferringPhysicianName", "StudyID"), ""),
        PatientIdentityRemoved="YES" if anonymous else "NO",
        StudyInstanceUID=_uid(seed, "study"),
        FrameOfReferenceUID=_uid(seed, "slide"),
        PositionReferenceIndicator="SLIDE_CORNER",
        **dict.fromkeys(("StudyDate", "ContentDate"), f"{at:%Y%m%d}"),
        **dict.fromkeys(("StudyTime", "ContentTime"), f"{at:%H%M%S}"),
        AcquisitionDateTime=f"{at:%Y%m%d%H%M%S}",
        TimezoneOffsetFromUTC="+0000",
        Manufacturer="Smearscope",
        ManufacturerModelName="Simulator" if case.manifest.simulated else "Smearscope",
        DeviceSerialNumber="unknown",
        SoftwareVersions=VERSION,
        ContainerIdentifier=slide,
        IssuerOfTheContainerIdentifierSequence=[],
        ContainerTypeCodeSequence=_code("433466003", "SCT", "Microscope slide"),
        SpecimenDescriptionSequence=[specimen],
        AcquisitionContextSequence=[],
        OpticalPathSequence=[light],
        NumberOfOpticalPaths=1,
        DimensionOrganizationType="TILED_FULL",
        DimensionOrganizationSequence=[_item(DimensionOrganizationUID=_uid(seed, "tiles"))],
        **dict.fromkeys(
            ("SpecimenLabelInImage", "BurnedInAnnotation", "ExtendedDepthOfField"), "NO"
        ),
        FocusMethod="AUTO",
    )
    if anonymous:
        study.DeidentificationMethod = "No patient details, slide ID or true dates"
    else:
        who = case.specimen
        study.PatientName = "^".join(
            _text(re.sub("[=^]", " ", each))[:31] for each in (who.family_name, who.given_name)
        )
        study.PatientID, study.PatientSex = _text(who.patient_id), (who.sex or "")[:1].upper()
        study.PatientBirthDate = who.birth_date or ""
        study.AccessionNumber = _text(who.order_number) if len(who.order_number) <= 16 else ""
    return study


def _pixels(image: Image, level: Level, number: int) -> Dataset:
    jpegs, (width_px, height_px) = list(level.jpegs()), level.size_px
    spacing_mm = image.um_per_px / 1000 * 2**number
    kind = (
        ["DERIVED", "PRIMARY", "VOLUME", "RESAMPLED"]
        if number
        else ["ORIGINAL", "PRIMARY", "VOLUME", "NONE"]
    )
    measures = _item(PixelSpacing=[_decimal(spacing_mm)] * 2, SliceThickness=_DEPTH_UM / 1000)
    corner = _item(
        XOffsetInSlideCoordinateSystem=_decimal(image.corner_um[0] / 1000),
        YOffsetInSlideCoordinateSystem=_decimal(image.corner_um[1] / 1000),
    )
    raw_bytes = 3 * level.tile_px[0] * level.tile_px[1] * len(jpegs)
    return _item(
        ImageType=kind,
        Columns=level.tile_px[0],
        Rows=level.tile_px[1],
        NumberOfFrames=len(jpegs),
        TotalPixelMatrixColumns=width_px,
        TotalPixelMatrixRows=height_px,
        TotalPixelMatrixFocalPlanes=1,
        TotalPixelMatrixOriginSequence=[corner],
        ImageOrientationSlide=[1, 0, 0, 0, 1, 0],
        ImagedVolumeWidth=width_px * spacing_mm,
        ImagedVolumeHeight=height_px * spacing_mm,
        ImagedVolumeDepth=_DEPTH_UM,
        VolumetricProperties="VOLUME",
        SharedFunctionalGroupsSequence=[
            _item(
                PixelMeasuresSequence=[measures],
                WholeSlideMicroscopyImageFrameTypeSequence=[_item(FrameType=kind)],
                OpticalPathIdentificationSequence=[_item(OpticalPathIdentifier="1")],
            )
        ],
        SamplesPerPixel=3,
        PhotometricInterpretation="YBR_FULL_422",
        PlanarConfiguration=0,
        BitsAllocated=8,
        BitsStored=8,
        HighBit=7,
        PixelRepresentation=0,
        LossyImageCompression="01",
        LossyImageCompressionMethod="ISO_10918_1",
        LossyImageCompressionRatio=round(raw_bytes / sum(map(len, jpegs)), 1),
        PixelData=encapsulate(jpegs),
    )


def _item(**attributes: Any) -> Dataset:
    item = Dataset()
    for keyword, value in attributes.items():
        setattr(item, keyword, value)
    return item


def _code(value: str, scheme: str, meaning: str) -> list[Dataset]:
    return [_item(CodeValue=value, CodingSchemeDesignator=scheme, CodeMeaning=meaning)]


def _uid(seed: uuid.UUID, *names: object) -> str:
    return f"2.25.{uuid.uuid5(seed, repr(names)).int}"


def _decimal(value: float) -> DSfloat:
    return DSfloat(value, auto_format=True)


def _text(text: str) -> str:
    """Return text that fits one DICOM value: at most 64 characters, and with no backslash."""
    return text.replace("\\", "/")[:64]
