"""Build a folder from which Smearscope installs on a computer that has no internet.

python3 run.py bundle FOLDER --for windows
"""

import argparse
import hashlib
import shutil
import subprocess
import sys
import zipfile
from email import message_from_bytes
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename

HERE = Path(__file__).resolve().parent
PYTHON = "3.11"  # the release that constraints.txt was made for
_LINUX_TAGS = *(f"manylinux_2_{glibc}" for glibc in range(5, 32)), "manylinux2014", "manylinux1"
TAGS = {"windows": ["win_amd64"], "linux": [f"{each}_x86_64" for each in _LINUX_TAGS]}
_MARKERS = "os_name", "sys_platform", "platform_system", "platform_machine"
_VALUES = {
    "windows": ("nt", "win32", "Windows", "AMD64"),
    "linux": ("posix", "linux", "Linux", "x86_64"),
}
_INSTALL_CMD = f"""@echo off
py -{PYTHON} -V >nul 2>nul
if %errorlevel%==0 (
    py -{PYTHON} "%~dp0install.py"
) else (
    echo First install Python {PYTHON} for 64-bit Windows, with its py launcher.
)
pause
"""
_STARTERS = {
    "windows": ("Install.cmd", _INSTALL_CMD.replace("\n", "\r\n")),
    "linux": ("install.sh", f'#!/bin/sh\nexec python{PYTHON} "$(dirname "$0")/install.py" "$@"\n'),
}


def requirements_of(wheel: Path, extras: set[str], system: str) -> list[Requirement]:
    """Return what a wheel needs on a system, which pip would work out only for its own."""
    with zipfile.ZipFile(wheel) as archive:
        name = next(n for n in archive.namelist() if n.partition("/")[2] == "METADATA")
        lines = message_from_bytes(archive.read(name)).get_all("Requires-Dist", [])
    values = dict(zip(_MARKERS, _VALUES[system], strict=True))
    values |= {"python_version": PYTHON, "python_full_version": f"{PYTHON}.0"}
    return [
        each
        for each in map(Requirement, lines)
        if not each.marker
        or any(each.marker.evaluate(values | {"extra": e}) for e in ("", *extras))
    ]


def wheels_in(folder: Path) -> dict[str, Path]:
    return {parse_wheel_filename(file.name)[0]: file for file in sorted(folder.glob("*.whl"))}


def download_requirements(folder: Path, system: str) -> None:
    """Fetch all that the wheels in a folder need, until nothing is missing."""
    extras: dict[str, set[str]] = {}
    while True:
        wheels, known_extras = wheels_in(folder), sum(map(len, extras.values()))
        missing = set()
        for name, wheel in wheels.items():
            for each in requirements_of(wheel, extras.get(name, set()), system):
                extras.setdefault(needed := canonicalize_name(each.name), set()).update(each.extras)
                missing |= set() if needed in wheels else {f"{needed}{each.specifier}"}
        if missing:
            target = [f"--python-version={PYTHON}", *(f"--platform={t}" for t in TAGS[system])]
            pins = HERE.parent / "constraints.txt"
            _pip("download", "--only-binary=:all:", "-c", pins, "-d", folder, *target, *missing)
        elif known_extras == sum(map(len, extras.values())):
            return


def write_installer(folder: Path, system: str) -> None:
    """List the wheels with their checksums, and add the files that install them."""
    lines = [
        f"{name}=={parse_wheel_filename(file.name)[1]} "
        f"--hash=sha256:{hashlib.sha256(file.read_bytes()).hexdigest()}\n"
        for name, file in wheels_in(folder / "wheels").items()
    ]
    (folder / "requirements.txt").write_text("".join(lines), "utf-8")
    shutil.copyfile(HERE / "install.py", folder / "install.py")
    name, text = _STARTERS[system]
    (folder / name).write_bytes(text.encode())


def _pip(command: str, *arguments: object) -> None:
    _python("-m", "pip", command, "--quiet", "--no-deps", *arguments)


def _python(*arguments: object) -> None:
    if subprocess.call([sys.executable, *map(str, arguments)]):
        sys.exit("The folder is not complete. Deal with the error above, empty it, and try again.")


def main() -> None:
    parser = argparse.ArgumentParser("run.py bundle", description=str(__doc__).splitlines()[0])
    parser.add_argument("folder", type=Path, help="an empty folder, such as one on a USB stick")
    parser.add_argument("--for", dest="system", choices=list(TAGS), required=True)
    folder, system = (given := parser.parse_args()).folder, given.system
    if folder.exists() and any(folder.iterdir()):
        parser.error(f"{folder} is not empty")
    _pip("wheel", "--wheel-dir", folder / "wheels", HERE.parent)
    download_requirements(folder / "wheels", system)
    if system == "windows":
        _python(HERE / "windows_runtime.py", folder / "wheels")
    _pip("download", "--only-binary=:all:", "-d", folder, "pip")
    write_installer(folder, system)
    shutil.copytree(HERE.parent / "docs", folder / "manual")
    size_mb = sum(file.stat().st_size for file in folder.rglob("*")) / 1e6
    print(f"{folder} holds {size_mb:.0f} MB. Run {_STARTERS[system][0]} in it to install.")
    print(f"Add the installer of Python {PYTHON}, unless the computer has that already.")


if __name__ == "__main__":
    main()
