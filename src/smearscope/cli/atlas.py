"""`cells propose` and `cells export`: folders into the atlas, and out of it."""

import re
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from smearscope.api.data_folder import data_folder, open_session
from smearscope.cli.options import Data
from smearscope.cli.terminal import ProgressBars, print_error
from smearscope.errors import InputError


def propose(
    folder: Annotated[Path, Argument(help="Holds CLASS/image or CLASS/PATIENT/image.")],
    cases: Annotated[
        Path | None, Option(help="A CSV file: case, and diagnosis or case_data.")
    ] = None,
    um_per_px: Annotated[float | None, Option(min=0.01, max=2, help="By default, 0.1.")] = None,
    data: Data = None,
) -> None:
    """Offer a folder's cells to the atlas. A reviewer approves them at the station."""
    from smearscope.analysis.images import read_rgb
    from smearscope.analysis.tables import read_table
    from smearscope.analysis.training.cells.examples import Labelled, list_labelled
    from smearscope.analysis.workers import open_workers
    from smearscope.lab.atlas import entries, samples
    from smearscope.scope.settings_files import validate

    listed, new, broken = list_labelled(folder), 0, 0
    known = (
        {row.text("case").casefold(): row.cells for row in read_table(cases, ["case"])}
        if cases
        else {}
    )
    if unknown := known.keys() - {each.case.casefold() for each in listed}:
        raise InputError(f"{cases}: {folder} has no folder for the case {min(unknown)}")

    def annotation(each: Labelled) -> entries.Annotation:
        cells = known.get(each.case.casefold(), {})
        given = {key: cells.get(key, "") for key in ("diagnosis", "case_data")}
        return validate(entries.Annotation, given | {"label": each.label}, each.file)

    def measure(each: Labelled) -> samples.Sample | InputError:
        try:
            return samples.of_cell(read_rgb(each.file, colour_needed=True), um_per_px)
        except InputError as error:
            return InputError(f"{each.file}: {str(error).removeprefix(f'{each.file}: ')}")

    checked = list(map(annotation, listed))
    data_folder(data).mkdir(parents=True, exist_ok=True)
    with open_session(data) as session, open_workers() as workers, ProgressBars() as shown:
        for index, sample in enumerate(workers.map(measure, listed)):
            shown.progress("Outlining cells", index + 1, len(listed))
            if isinstance(sample, InputError):
                print_error(str(sample))
                broken += 1
                continue
            with session.transaction(writing=True) as tx:
                if not entries.contains(tx, sample):
                    entries.propose(
                        tx, sample, checked[index], listed[index].case or listed[index].file.name
                    )
                    new += 1
        session.audit("cells proposed", count=new)
    print(
        f"{new} cells await a reviewer on the Atlas page. Already there: "
        f"{len(listed) - new - broken}."
    )
    raise typer.Exit(2 if broken else 0)


def export(
    out: Annotated[Path, Argument(help="An empty folder.")],
    by: Annotated[Literal["label", "diagnosis"], Option(help="What names the classes.")] = "label",
    data: Data = None,
) -> None:
    """Write the atlas's approved cells as a folder for `cells train`. Cases get numbers."""
    import cv2
    from sqlalchemy import select

    from smearscope.analysis.cells.cell import USUAL_UM_PER_PX
    from smearscope.analysis.images import decode, encode
    from smearscope.lab.archive.tables import atlas, cases
    from smearscope.text import identifier_key

    if out.exists() and any(out.iterdir()):
        raise InputError(f"{out}: is not empty")
    numbers, count = dict[str, int](), 0
    query = select(atlas, cases.c.specimen).outerjoin(cases, cases.c.scan_id == atlas.c.scan_id)
    query = query.where(atlas.c.kind == "cell", atlas.c.state == "approved", atlas.c[by] != "")
    with open_session(data) as session:
        with session.transaction() as tx:
            for row in tx.db.execute(query.execution_options(yield_per=200)):
                case = identifier_key((row.specimen or {}).get("patient_id") or row.case_name)
                name = re.sub(r"[^\w +-]", "-", getattr(row, by)).lstrip("_")
                file = (
                    out
                    / name
                    / f"case-{numbers.setdefault(case, len(numbers) + 1)}"
                    / f"{row.id}.png"
                )
                zoom = row.um_per_px / USUAL_UM_PER_PX
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(
                    encode(cv2.resize(decode(row.picture), None, fx=zoom, fy=zoom), ".png")
                )
                count += 1
        session.audit("atlas exported", cells=count)
    print(f"Cells in {out}: {count}.")
