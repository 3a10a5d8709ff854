"""Options that several commands share."""

import os
from pathlib import Path
from typing import Annotated

from platformdirs import user_data_path
from typer import Option

AsJson = Annotated[bool, Option("--json", help="Print only JSON on standard output.")]
Data = Annotated[
    Path | None, Option(envvar="SMEARSCOPE_DATA", help="The folder for scans and the archive.")
]
Fields = Annotated[
    int | None,
    Option(min=1, max=10_000, help="Read this many standard fields, with no early stop."),
]
Protocol = Annotated[Path | None, Option(help="A protocol file.")]
Rig = Annotated[str, Option(help="A rig file, or 'simulated'.")]
Yes = Annotated[bool, Option("--yes", help="Confirm the oil and wipe prompts.")]


def data_folder(given: Path | None) -> Path:
    """Call this before importing Micro-Manager, which then chooses where to log."""
    data = (given or user_data_path("smearscope")).resolve()
    os.environ.setdefault("PYMM_LOG_FILE", str(data / "logs" / "micro-manager.log"))
    return data
