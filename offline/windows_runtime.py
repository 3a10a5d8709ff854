"""Pack Microsoft's Visual C++ runtime as a wheel, since a new Windows lacks it.

As a wheel it is checked and installed like every other library, with no administrator's rights.
"""

import asyncio
import sys
import tempfile
import zipfile
from pathlib import Path

NAME, VERSION = "smearscope_vc_runtime", "14.51.36247"
_PACKAGES = "vc14_runtime", "vcomp14"  # conda-forge cuts them from Microsoft's own installer
# Python runs this line at its start, and then looks in the folder before it looks in Windows' own.
_AT_START = f'import os, sys; os.add_dll_directory(os.path.join(sys.prefix, "{NAME}"))\n'


def add_runtime(wheels: Path) -> None:
    """Download the runtime from conda-forge, and put its wheel in a folder."""
    with tempfile.TemporaryDirectory() as unpacked:
        asyncio.run(_download(Path(unpacked)))
        write_wheel(Path(unpacked), wheels)


def write_wheel(unpacked: Path, wheels: Path) -> None:
    """Make a wheel of the DLLs and the licences in a folder of unpacked conda packages."""
    files = *unpacked.glob("*/*.dll"), *unpacked.glob("*/info/licenses/*")
    stem = f"{NAME}-{VERSION}"
    content = {f"{stem}.data/data/{NAME}/{file.name}": file.read_bytes() for file in files}
    texts = {
        f"{NAME}.pth": _AT_START,
        f"{stem}.dist-info/METADATA": f"Metadata-Version: 2.1\nName: {NAME}\nVersion: {VERSION}\n",
        f"{stem}.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: false\n",
    }
    record = f"{stem}.dist-info/RECORD"
    texts[record] = "".join(f"{name},,\n" for name in (*content, *texts, record))
    with zipfile.ZipFile(wheels / f"{stem}-py3-none-win_amd64.whl", "w") as wheel:
        for name, each in (content | texts).items():
            wheel.writestr(name, each)


async def _download(folder: Path) -> None:
    from rattler import Client, solve
    from rattler.package_streaming import download_and_extract

    wanted = [f"{name}=={VERSION}" for name in _PACKAGES]
    for record in await solve(["conda-forge"], wanted, platforms=["win-64", "noarch"]):
        if (name := record.name.normalized) in _PACKAGES:
            await download_and_extract(Client(), record.url, folder / name, record.sha256)


if __name__ == "__main__":
    add_runtime(Path(sys.argv[1]))
