"""`validate`, which compares smear results with Xpert, culture and a reader."""

import json
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from smearscope.api.data_folder import data_folder, open_session
from smearscope.cli.options import AsJson, Data
from smearscope.errors import InputError


def validate(
    file: Annotated[
        Path, Argument(help="A CSV or xlsx file with slide_id, and reader, xpert or culture.")
    ],
    pdf: Annotated[Path | None, Option(help="Also write the report to this PDF file.")] = None,
    data: Data = None,
    as_json: AsJson = False,
) -> None:
    """Compare the machine, the signed results and a reader with Xpert, culture and each other."""
    from smearscope.atomic_files import write_whole
    from smearscope.lab.reports import documents
    from smearscope.lab.validation import report, study
    from smearscope.lab.validation.typed_results import read_results

    if pdf and pdf.suffix.lower() != ".pdf":
        raise InputError(f"--pdf {pdf}: the name must end in .pdf")
    notes: list[str] = []
    slides = read_results(file, notes.append)
    if (data := data_folder(data)).is_dir():
        with open_session(data) as session, session.transaction() as tx:
            study.add_scans(tx, slides, notes.append)
    else:
        notes.append(f"There is no data folder {data}, so only the reader is compared.")
    document = report.describe(slides, file.name, notes)
    if pdf:
        write_whole(pdf, documents.as_pdf(document))
    if as_json:
        sys.stderr.writelines(f"{note}\n" for note in notes)
        print(json.dumps(study.as_json(study.compare_all(slides))))
    else:
        print(documents.as_text(document))
