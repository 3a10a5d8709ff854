import csv
from datetime import date
from zipfile import ZIP_DEFLATED, ZipFile

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from openpyxl import Workbook, load_workbook
from openpyxl.styles import Font

from smearscope.errors import InputError
from smearscope.scope.batch.loads import plan_loads
from smearscope.scope.batch.worklist import Entry, read_worklist

WANTED = [("0042", 1, False), ("涂片 7", 2, True)]


def read(path):
    return [(each.slide_id, each.slot, each.oiled) for each in read_worklist(path)]


def workbook(path, *sheets):
    book = Workbook()
    for rows in sheets:
        sheet = book.create_sheet()
        for number, row in enumerate(rows, 1):
            for column, value in enumerate(row, 1):
                value, shown = value if isinstance(value, tuple) else (value, None)
                cell = sheet.cell(number, column, value)
                cell.number_format = shown or cell.number_format
    book.save(path)
    return path


@pytest.mark.parametrize(
    "text",
    [
        "slide_id,slot,oiled\n0042,1,no\n涂片 7,2,yes\n",
        "\ufeffMonday;;\r\n\r\nOiled;Slide ID;SLOT;Ward\r\n;0042;1,0;A\r\n;;;\r\nX; 涂片 7 ;02;B",
        'Slide-ID\tslot\toiled\n"=""0042"""\t1\tFALSE\n涂片 7\t2.0\tTRUE\n\n',
    ],
)
def test_a_csv_reads_the_same_however_it_was_saved(tmp_path, text):
    (tmp_path / "w.csv").write_bytes(text.encode())
    assert read(tmp_path / "w.csv") == WANTED


@pytest.mark.parametrize("zeros", ["0042", (42, "0000")])
def test_a_workbook_keeps_the_zeros_that_it_shows(tmp_path, zeros):
    rows = [
        ["Monday"],
        [],
        ["Slide ID", "Slot", "Oiled", "Taken"],
        [zeros, 1.0, False, date.today()],
    ]
    assert read(workbook(tmp_path / "w.XLSX", [["notes"]], [*rows, ["涂片 7", 2, True]])) == WANTED


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.text("0179aZ,;\"'/涂 -").map(lambda text: " ".join(f"{text}7".split())), min_size=1)
)
def test_any_id_survives_a_csv(tmp_path, ids):
    with (tmp_path / "w.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([["slide_id"], *([each] for each in ids)])
    assert [each[0] for each in read(tmp_path / "w.csv")] == ids


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id\n1", "no header with the columns slide_id"),
        ("", "the file is empty"),
        ("slide_id\n\n", "lists no slides"),
        ("slide_id\nTB-1\nTB-2\nJ. Example", "line 4: is 'J. Example' a slide"),
        ('slide_id,note\nA,"urgent\nB,x', "line 2: a quotation mark has no partner"),
        ('slide_id,note\nA,"\nurgent"\nB,x', "line 3: a quotation mark has no partner"),
        ('slide_id,note\nA,x\n",y\nB,z', "line 3: slide_id = .; type"),
        ("slide_id,patient\nTB-1,Ann\nTB-2,Bo\n,Cy", "line 4: slide_id is empty"),
        ("slide_id\n2.02701E+11", "line 2: a spreadsheet has turned"),
        (
            "slide_id,slot,oiled\n,1,\nB,1.5,\nC,2,maybe",
            "(?s)line 2.*empty.*line 3.*1.5.*line 4.*maybe",
        ),
    ],
)
def test_every_faulty_row_is_named(tmp_path, text, cause):
    (tmp_path / "w.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        read(tmp_path / "w.csv")


@pytest.mark.parametrize(
    ("sheets", "cause"),
    [
        ([[["slide_id"], [date(2027, 3, 1)]]], "row 2: slide_id is stored as the date"),
        ([[["slide_id"], [10**16]]], "too long"),
        ([[["slide_id"], [(42, '"TB-"000')]]], "shown in another form"),
        ([[["slide_id"], ["A"]], [["slide_id"], ["B"]]], "keep one"),
        ([[["name"], ["A"]]], "no header"),
    ],
)
def test_a_workbook_that_leaves_doubt_is_refused(tmp_path, sheets, cause):
    with pytest.raises(InputError, match=cause):
        read(workbook(tmp_path / "w.xlsx", *sheets))


def test_a_file_that_is_no_workbook_is_refused(tmp_path):
    (tmp_path / "w.xlsx").write_text("slide_id\nA")
    with pytest.raises(InputError, match="no workbook"):
        read(tmp_path / "w.xlsx")


@given(st.lists(st.integers(1, 4), min_size=1, max_size=30), st.booleans())
def test_loads_keep_the_order_and_never_share_a_slot(slots, numbered):
    entries = [
        Entry(slide_id=f"S{n}", slot=slot if numbered else None) for n, slot in enumerate(slots)
    ]
    loads = plan_loads(entries, 4, can_oil=True)
    assert [each.slide_id for load in loads for each in load] == [each.slide_id for each in entries]
    assert all(len({each.slot for each in load}) == len(load) for load in loads)
    assert not numbered or [each.slot for load in loads for each in load] == slots


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        ({"slide_id": "a", "slot": 2}, "listed twice"),
        ({"slide_id": "B", "slot": 5}, "no slot 5"),
        ({"slide_id": "B"}, "slot is empty"),
        ({"slide_id": "B", "slot": 2, "oiled": True}, "no oil objective"),
    ],
)
def test_a_worklist_must_fit_the_rig(second, cause):
    with pytest.raises(InputError, match=cause):
        plan_loads([Entry(slide_id="A", slot=1), Entry(**second)], 4, can_oil=False)


def slides_and_notes(path):
    notes = []
    return [entry.slide_id for entry in read_worklist(path, notes.append)], " ".join(notes)


def typed(tmp_path, text, encoding="utf-8"):
    (tmp_path / "w.csv").write_bytes(text.encode(encoding))
    return slides_and_notes(tmp_path / "w.csv")


@pytest.mark.parametrize(
    "footer",
    [
        "Total:,3",
        "Total: 12",
        "TOTAL 2 slides",
        "2 slides",
        "-----",
        "Checked by A. Example",
        "\nVérifié par,Dr Exemple",
        "Total,2\nA. Example\nPage 1 of 1",
        ",Signature: ________",
        "Laboratory in charge",
        "Technician: JM",
        ",3\n,4",
    ],
)
@pytest.mark.parametrize("ids", [["TB-0101", "TB-0102"], ["A", "B"], ["7"]], ids=str)
def test_a_footer_is_named_and_is_no_slide(tmp_path, ids, footer):
    rows = "".join(f"{each},{slot}\n" for slot, each in enumerate(ids, 1))
    slides, notes = typed(tmp_path, f"slide_id,slot\n{rows}{footer}\n")
    assert slides == ids and footer.replace(",", " ").split()[-1] in notes


def test_a_total_may_stand_beside_its_count_or_between_slides(tmp_path):
    text = "ward,slide_id\nA,101\nSubtotal,1\nward,slide_id\nB,102\nTotal,2\n"
    assert typed(tmp_path, text)[0] == ["101", "102"]


@pytest.mark.parametrize(
    "ids",
    [
        ["SUM 11", "SUM 12", "SUM 13"],
        ["TB-1", "TB-2", "Positive control"],
        ["TB-1", "TB-2", "TB-2 repeat", "EXT/77"],
        ["TB-1", "TB-2", "Total-3"],
        ["Ann Example", "Bo Example", "Cy de Example"],
    ],
    ids=str,
)
def test_an_unusual_last_slide_is_kept(tmp_path, ids):
    assert typed(tmp_path, "\n".join(["slide_id", *ids])) == (ids, "")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig", "utf-8"])
def test_a_csv_from_excel_on_windows_keeps_its_accents(tmp_path, encoding):
    text = "slide_id;patient\r\nHôp-1;José\r\nÉ-2;Conceição\r\n"
    assert typed(tmp_path, text, encoding) == (["Hôp-1", "É-2"], "")


def test_ids_in_another_code_page_are_not_misread(tmp_path):
    with pytest.raises(InputError, match=r"line 2.*CSV UTF-8"):
        typed(tmp_path, "slide_id\r\nЖД-1\r\n", "cp1251")


@pytest.mark.parametrize(
    "rows",
    [
        'A,Ward 1,x,no\nB,",x,no\nC,",x,yes\nD,Ward 2,x,no',
        'A,Ward 1,x,no\nB,",",no\nC,",",yes\nD,",",no',
        'A,Ward 1\nB,"\nC, " ,"x, y",yes\nD,"',
        'A,"Ward\n1",x,no\nB,5" slide,x,no\nC,"big" one,x,yes\nD,,,',
    ],
)
def test_ditto_marks_swallow_no_row(tmp_path, rows):
    (tmp_path / "w.csv").write_text(f"slide_id,ward,note,oiled\n{rows}\n")
    assert read(tmp_path / "w.csv") == [(each, None, each == "C") for each in "ABCD"]


def test_quotes_that_join_two_rows_are_named(tmp_path):
    slides, notes = typed(tmp_path, 'slide_id,note\nA,"urgent\nB,again"\nC,\n')
    assert slides == ["A", "C"] and "line 2: quotes make one row of this and line 3" in notes


def edited(tmp_path, change):
    rows = [["slide_id", "slot", "day"], *([f"TB-{n}", n, "Monday"] for n in (1, 2, 3))]
    book = load_workbook(workbook(tmp_path / "w.xlsx", rows))
    change(book.worksheets[1])
    book.save(tmp_path / "w.xlsx")
    return slides_and_notes(tmp_path / "w.xlsx")


def hide(dimension):
    dimension.hidden = True


def test_a_filtered_row_is_named_and_left_out(tmp_path):
    slides, notes = edited(tmp_path, lambda sheet: hide(sheet.row_dimensions[2]))
    assert slides == ["TB-2", "TB-3"] and "row 2 (TB-1)" in notes


def test_a_hidden_column_that_decides_nothing_is_ignored(tmp_path):
    slides, _ = edited(tmp_path, lambda sheet: hide(sheet.column_dimensions["C"]))
    assert slides == ["TB-1", "TB-2", "TB-3"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda sheet: hide(sheet.column_dimensions["A"]), "slide_id is hidden"),
        (lambda sheet: hide(sheet.column_dimensions["B"]), "slot is hidden"),
        (lambda sheet: sheet.cell(3, 2, "#REF!"), "row 3: slot shows the error #REF!$"),
        (lambda sheet: sheet.cell(5, 1, "=A4"), "row 5: slide_id is a formula with no result"),
        (lambda sheet: sheet.merge_cells("B2:B3"), "row 2: slot is merged"),
        (lambda sheet: setattr(sheet["A3"], "font", Font(strike=True)), "TB-2 is struck through"),
    ],
)
def test_a_workbook_that_shows_something_else_than_it_stores_is_refused(tmp_path, change, cause):
    with pytest.raises(InputError, match=cause):
        edited(tmp_path, change)


def test_a_long_worklist_is_refused_before_it_is_all_read(tmp_path):
    (tmp_path / "w.csv").write_text("slide_id\n" + "1\n" * 100_000)
    with pytest.raises(InputError, match="line 4002: past the limit"):
        read(tmp_path / "w.csv")


def test_a_workbook_with_an_endless_row_is_refused(tmp_path):
    with ZipFile(workbook(tmp_path / "w.xlsx", [["slide_id"], ["A"]]), "a", ZIP_DEFLATED) as packed:
        packed.writestr("xl/worksheets/sheet9.xml", "<row>" + "<c/>" * 10**6 + "</row>")
    with pytest.raises(InputError, match="in one row"):
        read(tmp_path / "w.xlsx")
