"""Builds simulated microscopes whose ground truth tests and benchmarks can inspect."""

import json
import tempfile
from contextlib import contextmanager
from pathlib import Path

from smearscope.acquisition.operator import CancelledError
from smearscope.scope.instrument import open_instrument
from smearscope.scope.protocol import load_protocol
from smearscope.scope.rig_file import load_rig
from smearscope.scope.settings_files import merged, read_toml, shipped
from smearscope.scope.slide_job import ScanRequest, read_slide

# The reference rig's field of view from a quarter of the pixels, over a smaller smear.
QUICK = {
    "slide": {"search_area_um": [16800, 7600, 23200, 12400]},
    "objectives": {"pilot": {"um_per_px": 1.86}, "detail": {"um_per_px": 0.186}},
    "simulator": {"frame_px": [960, 600], "slide": {"size_um": [6000, 4400]}},
}
# A frame of half a standard field and a smear of 3 x 2 mm, for tests in which pixels matter little.
SMALL = {
    "slide": {"search_area_um": [18200, 8700, 21800, 11300]},
    "objectives": {"pilot": {"um_per_px": 1.86}, "detail": {"um_per_px": 0.186}},
    "simulator": {"frame_px": [640, 448], "slide": {"size_um": [3200, 2200]}},
}
# A smear of 2 x 1.4 mm that is graded after 20 fields, for tests of what is done with a result.
HEAVY = merged(
    SMALL,
    {"slide": {"search_area_um": [18900, 9250, 21100, 10750]}},
    {"simulator": {"slide": {"size_um": [2000, 1400], "afb_per_field": 40}}},
)
# For tests of devices, which take frames but read no slide.
TINY = merged(SMALL, {"simulator": {"frame_px": [160, 120], "dust_specks": 0}})
# A protocol in which each small frame counts as a standard field, so that a slide is soon read.
BRIEF = {"afb": {"standard_field_mm2": 0.01, "fields_for_negative": 100}}
BY_HAND = {"devices": {"loader": None, "oiler": None, "label_camera": None}}
HOLDER = {"devices": {"loader": None}, "slide": {"slots_um": [[0, 0], [26000, 0], [52000, 0]]}}


def rig_table(*changes):
    """Return the shipped simulated rig's settings, with these changes merged in."""
    return merged(read_toml(shipped("simulated")), *changes)


def faults(**scripted):
    """Return the change to a rig that scripts these faults."""
    return {"simulator": {"faults": scripted}}


def stream(**settings):
    """Return the change to a rig that gives it a free-running camera."""
    return {"simulator": {"stream": {"gives": "newest"} | settings}}


def slide(**settings):
    """Return the change to a rig that sets its slide, which is negative by default."""
    return {"simulator": {"slide": {"afb_per_field": 0} | settings}}


@contextmanager
def instrument_of(table, data):
    """Write a rig file into the folder `data`, and open that instrument."""
    data.mkdir(exist_ok=True)
    file = load_rig(str(write_rig(data / "rig.toml", table)), data)
    with open_instrument(file, data) as instrument:
        yield instrument


@contextmanager
def simulated(*changes, operator=None):
    """Yield a simulated microscope with slide S-1 on its stage, and the simulator's bench."""
    with (
        tempfile.TemporaryDirectory() as folder,
        instrument_of(rig_table(slide_seed(0), *changes), Path(folder)) as instrument,
    ):
        microscope = instrument.microscope(operator or AutomaticOperator())
        microscope.retract()
        instrument.note_loaded_slide("S-1", None, None)
        yield microscope, instrument.simulation.bench


def slide_seed(seed):
    """Return the change to a rig that fixes its slide's random seed."""
    return {"simulator": {"slide": {"seed": seed}}}


class AutomaticOperator:
    """An operator who confirms everything, and calls `watch` with each step's progress."""

    def __init__(self, watch=lambda step, done: None):
        self.watch = watch
        self.prompts = []
        self.slides = []
        self.wants_to_stop = False

    def begin(self, slide_id):
        self.slides.append(slide_id)

    def progress(self, step, done, total, note=""):
        self.watch(step, done)

    def confirm(self, prompt, message):
        self.prompts.append(prompt)

    def check(self):
        if self.wants_to_stop:
            raise CancelledError("Stopped.")


def read(microscope, data, operator=None, protocol=None, **request):
    """Scan slide S-1 into the folder `data`, and return the result."""
    request = ScanRequest("S-1", load_protocol(protocol or {}), **request)
    return read_slide(microscope, request, data, operator or AutomaticOperator())


def counted(result):
    """Return the numbers of the frames that counted as area read."""
    return [field.number for field in result.manifest.findings.fields if field.standard_fields]


def write_rig(path, table):
    """Write settings as a TOML file, and return its path."""

    def lines(table, name):
        yield f"[{name}]" if name else ""
        inner = {key: value for key, value in table.items() if isinstance(value, dict)}
        plain = [key for key, value in table.items() if key not in inner and value is not None]
        yield from (f"{key} = {json.dumps(table[key], default=str)}" for key in plain)
        for key, value in inner.items():
            yield from lines(value, f"{name}.{key}".lstrip("."))

    path.write_text("\n".join(lines(table, "")), encoding="utf-8")
    return path
