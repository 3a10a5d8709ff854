"""A simulated microscope with its ground truth at hand. The benchmarks use it too."""

import json
from contextlib import contextmanager

from smearscope.analysis.bacilli.detector import Detector
from smearscope.drivers.core import open_core
from smearscope.drivers.microscope import Microscope
from smearscope.drivers.rig import Rig
from smearscope.scope.acquisition.operator import CancelledError
from smearscope.scope.protocol import ScanProtocol
from smearscope.scope.reading import Request, read_slide
from smearscope.scope.settings import read_toml, shipped
from smearscope.simulators.bench import Bench
from smearscope.simulators.devices import make_devices
from smearscope.simulators.settings import SimulatorSettings

# The reference rig's field of view from a quarter of the pixels, over a smaller smear.
QUICK = {
    "slide": {"search_area_um": [16800, 7600, 23200, 12400]},
    "objectives": {"pilot": {"um_per_px": 1.86}, "detail": {"um_per_px": 0.186}},
    "simulator": {"frame_px": [960, 600], "slide": {"size_um": [6000, 4400]}},
}


def merged(*tables):
    result = {}
    for table in tables:
        for key, value in table.items():
            result[key] = merged(result.get(key, {}), value) if isinstance(value, dict) else value
    return result


def rig_table(*changes):
    return merged(read_toml(shipped("simulated")), *changes)


def slide(**settings):
    return {"simulator": {"slide": {"afb_per_field": 0} | settings}}


@contextmanager
def simulated(*changes):
    table = rig_table(*changes)
    settings = SimulatorSettings.model_validate(table.pop("simulator"))
    rig = Rig.model_validate(table)
    bench = Bench(rig, settings)
    with open_core(rig, make_devices(bench, rig.devices)) as core:
        yield Microscope(core, rig, bench.clock), bench


class Bystander:
    """An operator who confirms everything, and calls `watch` with each step's progress."""

    def __init__(self, watch=lambda step, done: None):
        self.watch = watch
        self.prompts = []
        self.wants_to_stop = False

    def progress(self, step, done, total, note=""):
        self.watch(step, done)

    def confirm(self, prompt, message):
        self.prompts.append(prompt)

    def check(self):
        if self.wants_to_stop:
            raise CancelledError("Stopped.")


def read(microscope, data, operator=None, detector=None, protocol=None, **request):
    request = Request("S-1", ScanProtocol.model_validate(protocol or {}), **request)
    return read_slide(microscope, detector or Detector(), request, data, operator or Bystander())


def counted(result):
    """The numbers of the frames that counted as area read."""
    return [field.number for field in result.manifest.findings.fields if field.standard_fields]


def write_rig(path, table):
    def lines(table, name):
        yield f"[{name}]" if name else ""
        inner = {key: value for key, value in table.items() if isinstance(value, dict)}
        yield from (f"{key} = {json.dumps(table[key])}" for key in table if key not in inner)
        for key, value in inner.items():
            yield from lines(value, f"{name}.{key}".lstrip("."))

    path.write_text("\n".join(lines(table, "")), encoding="utf-8")
    return path
