import csv
from datetime import date

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from openpyxl import Workbook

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
@given(st.lists(st.text("0179aZ,;\"'/涂 -", min_size=1).map(str.strip).filter(bool), min_size=1))
def test_any_id_survives_a_csv(tmp_path, ids):
    with (tmp_path / "w.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([["slide_id"], *([each] for each in ids)])
    assert [each[0] for each in read(tmp_path / "w.csv")] == ids


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id\n1", "no header with the columns slide_id"),
        ("slide_id\n\n", "lists no slides"),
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
        ([[["slide_id"], [(42, '"TB-"000')]]], "shown as"),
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


def test_a_total_row_is_no_slide(tmp_path):
    (tmp_path / "w.csv").write_text("slide_id,slot\nA,1\nB,2\nTotal:,3\n")
    assert [entry.slide_id for entry in read_worklist(tmp_path / "w.csv")] == ["A", "B"]
