"""Turn what a person chose or typed into a source of devices, and guess each device's part."""

import re
from pathlib import Path

from smearscope.drivers import discovery
from smearscope.drivers.inventory import CameraMode, Inventory
from smearscope.errors import InputError, QuestionError
from smearscope.scope.setup.draft import (
    SERIAL_FOCUS,
    SERIAL_STAGE,
    USB_CAMERA,
    Engraving,
    Optics,
    Parts,
    Source,
)
from smearscope.scope.setup.messages import Connect, Found
from smearscope.scope.setup.rig_folder import RigFolder
from smearscope.scope.simulation import PRACTICE, load_simulated_hardware

_USUAL_NA = {4: 0.1, 10: 0.25, 20: 0.4, 40: 0.65, 60: 0.85, 100: 1.25}  # of achromats
_PILOT_MAGNIFICATION = 10
_HOMING = (
    "A drive of this microscope moves to its home position as it connects. Take the slide off the "
    "stage, make sure that the focus homes away from the slide, and then agree to it."
)


def search_computer(folder: RigFolder) -> Found:
    """List the .cfg files in the usual folders, the serial ports and the USB cameras."""
    home = Path.home()
    folders = Path.cwd(), folder.path, home, home / "Documents", home / "Desktop"
    return Found(
        configs=tuple(discovery.find_configs(folders)),
        ports=discovery.find_ports(),
        usb_cameras=tuple(discovery.find_usb_cameras()),
        rig_files=tuple(folder.rig_files()),
    )


def typed_file(typed: str, *suffixes: str) -> Path:
    """Return the existing file that a person named, as typed or as a file manager copies it."""
    text = typed.strip().strip("\"'\u201c\u201d\u202a")
    try:
        file = Path(text).expanduser().resolve()
        exists = file.is_file()
    except (OSError, ValueError, RuntimeError):  # too long, a control character, or no such user
        exists = False
    if not exists:
        raise InputError(f"The computer that runs the station has no file {text}.")
    if file.suffix.lower() not in suffixes:
        raise InputError(f"{file} is not a {suffixes[0]} file.")
    return file


def checked_source(asked: Connect) -> Source:
    """Return the source that a person asked for. One that moves as it connects needs their word."""
    source = Source(serial=asked.serial, usb_camera=asked.usb_camera)
    if asked.config == PRACTICE:
        source = _simulated(PRACTICE)
    elif asked.config:
        file = typed_file(asked.config, ".cfg", ".toml")
        if file.suffix.lower() == ".toml":
            source = _simulated(str(file))
        elif discovery.is_config(file):
            source = source.model_copy(update={"config": file})
        else:
            raise InputError(f"{file} is not a Micro-Manager configuration: it lists no devices.")
    elif not (asked.serial and asked.usb_camera):
        raise InputError("Choose a configuration file, or both a controller and a USB camera.")
    is_grbl = source.serial and source.serial.controller == "grbl"
    homes = is_grbl or (source.config and discovery.homes_on_loading(source.config))
    if homes and not asked.may_home:
        raise QuestionError(_HOMING, "homing")
    return source


def with_own_devices(inventory: Inventory, source: Source) -> Inventory:
    """Return a .cfg file's inventory, with the serial controller and the USB camera put first."""
    axes = source.serial.axes if source.serial else ""
    usb_camera = {USB_CAMERA: CameraMode(in_colour=True)} if source.usb_camera else {}
    return inventory.model_copy(
        update={
            "cameras": usb_camera or inventory.cameras,
            "stages": (SERIAL_STAGE,) if "xy" in axes else inventory.stages,
            "focus_drives": (SERIAL_FOCUS,) if "z" in axes else inventory.focus_drives,
        }
    )


def guess_parts(inventory: Inventory) -> Parts:
    """Give each part to the device that the .cfg file prefers, or whose labels suggest it."""
    needed = {
        "camera": tuple(inventory.cameras),
        "motorised stage": inventory.stages,
        "motorised focus": inventory.focus_drives,
    }
    if missing := [name for name, labels in needed.items() if not labels]:
        raise InputError(
            f"These devices include no {' and no '.join(missing)}. Choose another configuration "
            "file, or add a controller or a USB camera to it."
        )
    turrets = (
        label
        for label, positions in inventory.turrets.items()
        if re.search("(?i)objective|nosepiece", label) or any(map(_magnification, positions))
    )
    camera, xy_stage, focus = (labels[0] for labels in needed.values())
    lamp = next(iter(inventory.lamps), None)
    return Parts(
        camera=camera, xy_stage=xy_stage, focus=focus, turret=next(turrets, None), lamp=lamp
    )


def check_parts(inventory: Inventory, parts: Parts, optics: Optics) -> None:
    """Refuse a device that the inventory lacks, or a position that the turret lacks."""
    choices = [
        (parts.camera, tuple(inventory.cameras)),
        (parts.xy_stage, inventory.stages),
        (parts.focus, inventory.focus_drives),
        (parts.lamp, (None, *inventory.lamps)),
        (parts.turret, (None, *inventory.turrets)),
    ]
    positions = inventory.turrets.get(parts.turret or "", (None,))
    for chosen, offered in (*choices, *((e.position, positions) for e in optics.fitted.values())):
        if chosen not in offered:
            raise InputError(f"The devices offer no such choice as {chosen!r}.")


def guess_optics(positions: tuple[str, ...]) -> Optics:
    """Pick the strongest objective, and the one nearest 10x, from the labels of a turret."""
    known = [_engraving(each, power) for each in positions if (power := _magnification(each))]
    if not known:
        first, last = (positions[0], positions[-1]) if positions else (None, None)
        known = [_engraving(first, 10)] * (len(positions) != 1) + [_engraving(last, 100)]
    detail = max(known, key=lambda each: each.magnification)
    weaker = (each for each in known if each.magnification < detail.magnification and each.na < 1)
    pilot = min(
        weaker, key=lambda each: abs(each.magnification - _PILOT_MAGNIFICATION), default=None
    )
    return Optics(pilot=pilot, detail=detail)


def _simulated(name: str) -> Source:
    return Source(simulator=name, serial=load_simulated_hardware(name, Path()).stated.serial)


def _magnification(label: str) -> int | None:
    """Return the magnification in a turret position's label, such as "Nikon 10X S Fluor"."""
    found = re.search(r"(?i)(?<![\d.])(\d{1,3}) ?x(?!\d)", label)
    return int(found[1]) if found and 2 <= int(found[1]) <= 150 else None


def _engraving(position: str | None, magnification: int) -> Engraving:
    na = _USUAL_NA[min(_USUAL_NA, key=lambda usual: abs(usual - magnification))]
    return Engraving(
        position=position, magnification=magnification, na=na, immersion="oil" if na > 1 else "air"
    )
