"""Set up a private environment in .venv, then run Smearscope or its checks.

python3 run.py demo       any smearscope command
python3 run.py test       linters, tests, and the wheel
python3 run.py bundle     a folder that installs with no internet
"""

import os
import signal
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
PINS = ROOT / "constraints.txt"


def call(*command: object, cwd: Path | None = None) -> None:
    if status := subprocess.call([str(part) for part in command], cwd=cwd):
        sys.exit(status)


def scripts(environment: Path) -> Path:
    return environment / ("Scripts" if os.name == "nt" else "bin")


def set_up(extra: str) -> Path:
    """Installs only when the requirements have changed, so later runs work offline."""
    home = ROOT / ".venv"
    stamp = home / f"installed{extra}"
    wanted = PINS.read_bytes() + (ROOT / "pyproject.toml").read_bytes()
    if not stamp.exists() or stamp.read_bytes() != wanted:
        print("Installing into .venv", file=sys.stderr)
        venv.create(home, with_pip=True, symlinks=os.name != "nt")
        pip = scripts(home) / "python", "-m", "pip"
        call(*pip, "install", "--quiet", "-c", PINS, "-e", f".{extra}", cwd=ROOT)
        stamp.write_bytes(wanted)
    return scripts(home)


def check_wheel(tools: Path) -> None:
    """Outside the checkout and with no extras, the demo must still reach a grade."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        call(tools / "python", "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", folder, ROOT)
        venv.create(folder / "env", with_pip=True, symlinks=os.name != "nt")
        pip = scripts(folder / "env") / "python", "-m", "pip"
        call(*pip, "install", "--quiet", "--no-compile", "-c", PINS, *folder.glob("*.whl"))
        call(
            scripts(folder / "env") / "smearscope", "demo", "--headless", "--data", ".", cwd=folder
        )


def main(arguments: list[str]) -> None:
    if arguments[:1] == ["bundle"]:
        return call(set_up("[bundle]") / "python", ROOT / "offline" / "bundle.py", *arguments[1:])
    if arguments[:1] != ["test"]:
        extra = "[train]" if {"train", "evaluate", "train-outliner"} & set(arguments[:2]) else ""
        command = [str(set_up(extra) / "smearscope"), *arguments]
        with subprocess.Popen(command) as process:
            signal.signal(signal.SIGINT, signal.SIG_IGN)  # the command handles Ctrl-C itself
        sys.exit(process.returncode)
    tools = set_up("[test]")
    pytest = tools / "pytest", "--numprocesses", "auto", "--dist", "worksteal", *arguments[1:]
    call(tools / "ruff", "check", cwd=ROOT)
    call(tools / "ruff", "format", "--check", cwd=ROOT)
    # The slower checks use one core, so they run beside the tests.
    with subprocess.Popen(pytest, cwd=ROOT) as tests:
        call(tools / "mypy", cwd=ROOT)
        call(tools / "lint-imports", cwd=ROOT)
        check_wheel(tools)
    sys.exit(tests.returncode)


if __name__ == "__main__":
    main(sys.argv[1:])
