"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

from smearscope.analysis.bacilli.methods import Method
from smearscope.errors import InputError

Assay = Annotated[
    str | None, Option(help="afb, leukocytes, or a plug-in's. By default, the protocol file's.")
]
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
PixelSize = Annotated[
    float | None,
    Option(min=0.01, max=20, help="Micrometres per pixel. By default, what a TIFF file records."),
]
ChosenMethod = Annotated[Method | None, Option(help="By default the model's, or else network.")]
Model = Annotated[Path | None, Option(help="A model from `train`, in place of the shipped one.")]
Scheduler = Annotated[
    str | None, Option(help="A Dask scheduler's address. Its workers must see the same paths.")
]


def refuse_image_name(table: Path, what: str = "CSV") -> None:
    """Refuse an image's name as an output, since `--out *.jpg` would destroy an image."""
    from smearscope.analysis.bacilli.files import WITH_SLIDES

    if table.suffix.lower() in WITH_SLIDES or table.is_dir():
        raise InputError(f"{table}: give the name of a {what} file to write")
