import csv

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from smearscope.analysis.tables import (
    inert_path,
    inert_text,
    read_table,
    read_typed_text,
    write_table,
)
from smearscope.errors import InputError

reusing_a_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def positions(tmp_path, content):
    file = tmp_path / "p.csv"
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return [(row.text("image"), row.number("x_px")) for row in read_table(file, ("image", "x_px"))]


@pytest.mark.parametrize(
    "content",
    [
        "image,x_px\né.jpg,1.5\n",
        "\ufeffImage;X_PX\r\né.jpg;1,5\r\n;\r\n",
        "Tiles, Monday\n\nx px\tnote\timage\n1.5\t\té.jpg",
        'image, x_px,\r "é.jpg", 1.5 ,\r\r',
    ],
)
def test_files_as_people_save_them(tmp_path, content):
    assert positions(tmp_path, content) == [("é.jpg", 1.5)]


@pytest.mark.parametrize("number", ["1,120.5", "1.120,5", "1\u00a0120,5", "1120,5"])
def test_thousands_marks(tmp_path, number):
    assert positions(tmp_path, f"image;x_px\na;{number}") == [("a", 1120.5)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("image,y_px\na,1", "no header with the columns image, x_px"),
        ("image,x_px\na,1\nb,nan", "line 3: x_px = 'nan' is not a number"),
        ("image,x_px\na", "line 2: x_px is empty"),
        ("image,x_px\na,1,5", "more cells than the header"),
        ("image;x_px\na;1,250", "decimal mark"),
        ("image;x_px\na;20,5\nb;1.250", "line 3.*decimal mark"),
        ("image,x_px,X_PX\na,1,2", "two columns named x_px"),
        ("image,x_px\na,1".encode("utf-16-le"), "not a text file"),
    ],
)
def test_bad_files_name_the_cause(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        positions(tmp_path, content)


@reusing_a_folder
@given(st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1), st.floats(-1e9, 1e9))
def test_what_is_written_reads_back(tmp_path, name, x_px):
    write_table(tmp_path / "w.csv", ("image", "x_px"), [(name, x_px)])
    assert positions(tmp_path, (tmp_path / "w.csv").read_bytes()) == [(name, x_px)]


@reusing_a_folder
@given(st.text(st.characters(codec="utf-8", min_codepoint=32, exclude_characters="\ufeff")))
def test_valid_utf_8_is_never_taken_for_another_encoding(tmp_path, text):
    (tmp_path / "t.txt").write_bytes(text.encode())
    assert read_typed_text(tmp_path / "t.txt") == text


@reusing_a_folder
@given(st.text(',;"\n\r\0a1.'))
def test_any_text_gives_rows_or_a_clear_error(tmp_path, text):
    try:
        rows = positions(tmp_path, f"image,x_px\n{text}")
    except InputError as error:
        rows = [(str(error).index("p.csv"), 0)]
    assert all(name for name, _ in rows)


def test_a_failed_write_keeps_the_old_file(tmp_path):
    (tmp_path / "w.csv").write_text("old")
    with pytest.raises(ZeroDivisionError):
        write_table(tmp_path / "w.csv", ["a"], ([1 / n] for n in (1, 0)))
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_file_name_is_never_a_formula():
    assert [inert_path("=1+1.jpg"), inert_path("a.jpg")] == ["./=1+1.jpg", "a.jpg"]


@reusing_a_folder
@given(
    st.text('x;=+@-\t\n\r" |,'), st.sampled_from(",;\t|"), st.sampled_from([inert_text, inert_path])
)
def test_no_cell_is_a_formula_whichever_separator_is_assumed(tmp_path, text, separator, inert):
    write_table(tmp_path / "w.csv", "abc", [("a", inert(text), "c"), ("a", inert("x;=1+1"), "c")])
    with (tmp_path / "w.csv").open(newline="") as file:
        cells = [cell for row in csv.reader(file, delimiter=separator) for cell in row]
    assert not any(cell.lstrip(" ").startswith(tuple("=+@-")) for cell in cells)
