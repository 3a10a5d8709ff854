"""The devices that a .cfg file holds, listed by the part that each could play."""

from smearscope.frozen import Frozen


class CameraMode(Frozen):
    """How a camera can be made to give colour."""

    in_colour: bool  # if not, the camera is monochrome or gives a raw Bayer mosaic
    pixel_type: str | None = None  # the value that its PixelType property needs for that


class Inventory(Frozen):
    """Devices' labels by kind. In each kind, the one that the .cfg file prefers comes first."""

    cameras: dict[str, CameraMode]
    stages: tuple[str, ...]
    focus_drives: tuple[str, ...]
    lamps: tuple[str, ...]
    turrets: dict[str, tuple[str, ...]]  # every device with a few positions, and their labels
