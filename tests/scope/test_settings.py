import pytest

from smearscope.errors import InputError
from smearscope.scans.slides import OilRecord, clean_slide_id
from smearscope.scope.instrument import open_instrument
from smearscope.scope.protocol import load_protocol
from smearscope.scope.rig_file import load_rig
from smearscope.scope.settings_files import shipped


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("retract_um", "retract", "focus.retract: unknown key; did you mean retract_um?"),
        ('focus = "Z"', "", "devices.focus: is missing"),
        ("na = 0.25", "nna = 0.25", "objectives.pilot.nna: unknown key; did you mean na?"),
        ("na = 0.25", 'na = "wide"', "objectives.pilot.na: should be a valid number"),
        ("um_per_px = 0.093", "um_per_px = -1", "objectives.detail.um_per_px: should be greater"),
        ("slide_um = 2000", "slide_um = 2500", "focus: slide_um = 2500 lies outside limits_um"),
        ("slide_um = 2000", "slide_um = nan", "focus.slide_um: should be a finite number"),
        ("retract_um = 1000", "retract_um = 2050", "focus: retract_um must be further"),
        ("[0, 2100]", "[2100]", "focus.limits_um: has too few numbers"),
        ("30000, 15000", "3000, 15000", "slide: search_area_um must be"),
        ("[focus]", "[focus", "not valid TOML: .* line 13"),
        ("afb_per_field", "afb", "simulator.slide.afb: unknown key"),
    ],
)
def test_a_bad_rig_file_names_the_file_the_key_and_the_cause(tmp_path, old, new, message):
    file = tmp_path / "mine.toml"
    file.write_text(shipped("simulated").read_text().replace(old, new))
    with (
        pytest.raises(InputError, match=f"mine.toml: {message}"),
        open_instrument(load_rig(str(file), tmp_path), tmp_path),
    ):
        pass


def test_a_file_saved_by_notepad_loads(tmp_path):
    file = tmp_path / "mine.toml"
    file.write_text(shipped("simulated").read_text(), "utf-8-sig", newline="\r\n")
    assert load_rig(str(file), tmp_path).rig == load_rig("simulated", tmp_path).rig


def test_the_shipped_protocol_states_the_defaults():
    assert load_protocol(shipped("afb")) == load_protocol()


def test_a_protocol_cannot_ask_for_a_short_negative(tmp_path):
    (tmp_path / "p.toml").write_text("[afb]\nfields_for_negative = 99")
    with pytest.raises(InputError, match=r"afb\.fields_for_negative: .* 100, not 99"):
        load_protocol(tmp_path / "p.toml")


def test_paths_are_relative_to_their_file(tmp_path):
    (tmp_path / "p.toml").write_text('[afb]\nmodel = "m.onnx"')
    assert load_protocol(tmp_path / "p.toml").afb.model == tmp_path / "m.onnx"


@pytest.mark.parametrize("typed", ["", "  ", "a\nb", "\x1b[2J", "x" * 121, "\udcff"])
def test_unusable_slide_ids_are_refused(typed):
    with pytest.raises(InputError, match="slide ID"):
        clean_slide_id(typed)


def test_oil_follows_the_slide_however_its_id_is_typed(tmp_path):
    OilRecord(tmp_path, clean_slide_id("../é-1")).set(True)
    assert OilRecord(tmp_path, clean_slide_id(" ../E\u0301-1\n")).oiled
    assert not OilRecord(tmp_path, "é-2").oiled


@pytest.mark.parametrize(
    ("text", "remedy"),
    [
        ('[afb]\nmodel = "C:\\temp\\new.onnx"', "forward slashes"),
        ("[afb]\nstandard_field_mm2 = 0,02", "decimal point"),
        ("[afb]\nstop_early = True", "in small letters"),
        ("assay = \u201cafb\u201d", "straight quotes"),
        ("[afb]\n[afb]", "Cannot declare this twice"),
        ("[leukocytes.gate]\nmost_roundnes = 2", "gate.most_roundnes: unknown key; did you mean"),
    ],
)
def test_a_slip_in_a_protocol_comes_with_its_remedy(tmp_path, text, remedy):
    (tmp_path / "p.toml").write_text(text, "utf-8")
    with pytest.raises(InputError, match=remedy):
        load_protocol(tmp_path / "p.toml")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_protocol_in_another_of_notepads_encodings_loads(tmp_path, encoding):
    (tmp_path / "p.toml").write_text('[afb]  # 0.1 µm\nmodel = "é.onnx"', encoding)
    assert load_protocol(tmp_path / "p.toml").afb.model.name == "é.onnx"
