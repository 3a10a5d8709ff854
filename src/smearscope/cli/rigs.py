"""`calibrate`, `doctor` and `daemon`."""

import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from smearscope.api.data_folder import data_folder
from smearscope.cli.options import AsJson, Data, Protocol, Rig, Yes
from smearscope.cli.terminal import TerminalOperator
from smearscope.errors import InputError

if TYPE_CHECKING:
    from smearscope.scope.rig_file import Calibration, RigFile


def calibrate(
    rig: Rig,
    slide_id: Annotated[str, Option(help="The slide on the stage.")] = "calibration",
    dry: Annotated[bool, Option("--dry", help="It has been cleaned of oil, or is new.")] = False,
    yes: Yes = False,
    data: Data = None,
    as_json: AsJson = False,
) -> None:
    """Measure the microscope on a dry, stained slide, and save what was found."""
    data = data_folder(data)
    from smearscope.atomic_files import write_whole
    from smearscope.scans.slides import OilRecord, clean_slide_id
    from smearscope.scope.instrument import open_instrument
    from smearscope.scope.rig_file import load_rig
    from smearscope.scope.setup.calibrate import Calibrator

    file, oil = load_rig(rig, data, calibrated=False), OilRecord(data, clean_slide_id(slide_id))
    with TerminalOperator(yes) as operator, open_instrument(file, data) as instrument:
        if dry or file.rig.simulated:
            oil.set(False)
        if oil.oiled and file.rig.objectives.pilot:
            raise InputError(f"Slide {slide_id} has been oiled. Load a dry one, and add --dry.")
        instrument.note_loaded_slide(oil.slide_id, None, None)
        found = Calibrator(instrument.microscope(operator), oil, operator).run()
        write_whole(file.calibration_path, found.model_dump_json().encode())
    if as_json:
        print(json.dumps(found.model_dump(mode="json") | {"file": str(file.calibration_path)}))
    else:
        _describe(found, file)


def doctor(
    rig: Rig,
    protocol: Protocol = None,
    data: Data = None,
    as_json: AsJson = False,
    accept_zero: Annotated[
        bool, Option("--accept-zero", help="You have restored the zero that a controller lost.")
    ] = False,
) -> None:
    """Check devices, adapters, disk and calibration, and say what to fix."""
    data = data_folder(data)
    from smearscope.lab.archive.store import open_archive
    from smearscope.scope.protocol import load_protocol
    from smearscope.scope.setup.doctor import Doctor

    with TerminalOperator(always_yes=False) as operator:
        checks = Doctor(rig, load_protocol(protocol), data, operator)
        findings = checks.examine(open_archive, accept_zero)
    lines = [f"{each.state:8}{each.topic:13}{each.message}" for each in findings]
    print(json.dumps(list(map(asdict, findings))) if as_json else "\n".join(lines))
    raise typer.Exit(1 if any(each.state == "problem" for each in findings) else 0)


def daemon(
    rig: Annotated[str | None, Option(help="A rig file, or 'simulated'.")] = None,
    port: Annotated[
        int, Option(min=0, max=65533, help="The first of three loopback ports; 0 takes free ones.")
    ] = 0,
    yes: Yes = False,
    protocol: Protocol = None,
    data: Data = None,
    station: Annotated[
        str | None, Option(help="The address of a station on another computer.")
    ] = None,
    key_file: Annotated[
        Path | None, Option(help="Holds this instrument's key for that station.")
    ] = None,
    station_certificate: Annotated[
        Path | None, Option(help="A PEM file, for a station whose certificate is its own.")
    ] = None,
    for_station: Annotated[bool, Option("--for-station", hidden=True)] = False,
) -> None:
    """Own the microscope, and take commands over ZeroMQ."""
    if not (rig or for_station):  # a station's own daemon finds its rig in the data folder
        raise InputError("--rig: name a rig file, or 'simulated'.")
    data = data_folder(data)
    from smearscope.lab.archive.store import open_archive
    from smearscope.scope.protocol import load_protocol
    from smearscope.scope.rig_file import SIMULATED_RIGS, load_rig
    from smearscope.scope.service import run_daemon
    from smearscope.scope.uplink.address import StationAddress

    address = StationAddress.checked(station, key_file, station_certificate) if station else None
    file = load_rig(rig, data) if rig else None
    if file and for_station and rig in SIMULATED_RIGS:  # a person is watching
        file = replace(file, simulator=file.simulator | {"clock": "real"})
    run_daemon(file, load_protocol(protocol), data, port, yes, for_station, address, open_archive)


def _describe(found: "Calibration", file: "RigFile") -> None:
    camera, (x_um, y_um) = found.settings["camera"], found.xy_backlash_um
    mirror = "mirrored, and " if camera["mirrored"] else ""
    print(f"Camera: {mirror}turned by {camera['angle_deg']:.1f} degrees")
    for key, measured in found.settings["objectives"].items():
        stated = file.stated.objectives.fitted[key]
        print(
            f"{stated.label}: {measured['um_per_px']} um a pixel (the rig file says "
            f"{stated.um_per_px}), {measured['exposure_ms']:.3g} ms, white balance and flat field"
        )
        if offset_um := measured.get("offset_um"):
            print("  offset from the pilot: x {}, y {}, z {} um".format(*offset_um))
    print(f"Backlash: x {x_um}, y {y_um}, z {found.z_backlash_um} um")
    print(f"Saved in {file.calibration_path}")
