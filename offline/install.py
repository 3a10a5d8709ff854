"""Install or upgrade Smearscope from the folder that holds this file, with no network.

Each release gets an environment of its own, and the shortcut changes only once that one runs. So
a failed upgrade leaves the old release in use. The data folder is never touched.
"""

import hashlib
import os
import re
import shutil
import subprocess
import sys
import venv
from pathlib import Path

HERE = Path(__file__).resolve().parent
IS_WINDOWS = os.name == "nt"


def application_data() -> Path:
    if IS_WINDOWS:
        return Path(os.environ["LOCALAPPDATA"])
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share")


def install(environment: Path) -> Path:
    """Make the environment, unless it is there and whole, and return its Python."""
    python = environment / ("Scripts/python.exe" if IS_WINDOWS else "bin/python")
    if (finished := environment / "installed").exists():
        return python
    venv.create(environment, clear=True, symlinks=not IS_WINDOWS)
    pip = next(HERE.glob("pip-*.whl")) / "pip"  # Debian's Python has none
    options = "--isolated", "--disable-pip-version-check", "install", "--quiet", "--no-compile"
    source = "--no-index", "--find-links", HERE / "wheels", "-r", HERE / "requirements.txt"
    for command, advice in (
        ((pip, *options, *source), "If a hash does not match, copy this folder afresh."),
        (("-c", "import onnxruntime, smearscope.station.service"), ""),
    ):
        if subprocess.call([python, "-I", *command]):
            shutil.rmtree(environment, ignore_errors=True)
            sys.exit(f"Nothing was changed. {advice}")
    finished.touch()
    return python


def add_shortcut(python: Path) -> Path:
    """Put Smearscope in the menu of applications, and return the file that does so."""
    if IS_WINDOWS:
        file = Path(os.environ["APPDATA"], "Microsoft/Windows/Start Menu/Programs/Smearscope.cmd")
        # The variable stands for the user's folder, whose name may not fit the console's encoding.
        program = f"%LOCALAPPDATA%\\{python.relative_to(application_data())}"
        lines = ["@echo off", f'"{program}" -m smearscope serve --open || pause']
    else:
        file = application_data() / "applications" / "smearscope.desktop"
        program = re.sub(r'["`$]', r"\\\\\g<0>", str(python)).replace("%", "%%")
        lines = ["[Desktop Entry]", "Type=Application", "Name=Smearscope", "Terminal=true"]
        lines.append(f'Exec="{program}" -m smearscope serve --open')
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("\n".join([*lines, ""]), "utf-8")
    return file


def main() -> None:
    home = application_data() / "smearscope-program"
    environment = home / hashlib.sha256((HERE / "requirements.txt").read_bytes()).hexdigest()[:8]
    print("Installing Smearscope. This takes a few minutes.", flush=True)
    shortcut = add_shortcut(python := install(environment))
    # The release before stays, since its station may still be running.
    others = sorted(set(home.iterdir()) - {environment}, key=lambda each: each.stat().st_mtime)
    for old in others[:-1]:
        shutil.rmtree(old, ignore_errors=True)
    print(f"Start Smearscope from the menu of applications ({shortcut}).")
    print(f"If its station is running, close that first. Its commands are in {python.parent}.")


if __name__ == "__main__":
    main()
