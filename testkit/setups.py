"""A person who connects a microscope, and answers from the simulator's truth."""

from contextlib import closing, contextmanager

from pydantic import TypeAdapter

from smearscope.lab.archive.store import open_archive
from smearscope.scope.protocol import load_protocol
from smearscope.scope.settings_files import merged
from smearscope.scope.setup.doctor import Doctor
from smearscope.scope.setup.messages import Action
from smearscope.scope.setup.rig_folder import RigFolder
from smearscope.scope.setup.session import SetupSession
from testkit.rigs import BY_HAND, SMALL, AutomaticOperator, rig_table, slide, write_rig

GAPS_UM = 100, 300, 500, 1000, 2000  # those that the page offers
# A smaller z is nearer to the slide, and the objective starts 700 um from focus.
REVERSED = merged(
    SMALL,
    BY_HAND,
    slide(seed=61, afb_per_field=40),
    {"focus": {"limits_um": [1900, 4000], "retract_um": 2700, "larger_is_nearer": False}},
)


def write_hardware(folder, *changes):
    return write_rig(folder / "hardware.toml", rig_table(REVERSED, *changes))


@contextmanager
def setting_up(data):
    folder, operator = RigFolder(data), AutomaticOperator()
    folder.begin_set_up()

    def examine(file):
        return Doctor(str(file), load_protocol(), data, operator).examine(open_archive)

    with closing(SetupSession(folder, operator, examine)) as session:
        yield Engineer(session, folder, operator)


class Engineer:
    def __init__(self, session, folder, operator):
        self.session, self.folder, self.operator = session, folder, operator

    @property
    def state(self):
        return self.session.state

    @property
    def bench(self):
        return self.session.devices.connection.instrument.simulation.bench

    def attempt(self, do, **details):
        """Take an action, and return the problem that it met, if any."""
        self.session.perform(TypeAdapter(Action).validate_python({"do": do} | details))
        return self.state.problem

    def do(self, do, **details):
        assert not (problem := self.attempt(do, **details)), problem

    def connect(self, config, **details):
        self.do("connect", config=str(config), **details)
        self.do("choose-parts", parts=self.state.draft.parts, optics=self.state.draft.optics)

    def state_gap(self):
        self.do("state-gap", gap_um=max(each for each in GAPS_UM if each <= self.bench.gap_um()))

    def find_direction(self, truthfully=True):
        self.state_gap()
        before_um = self.bench.gap_um()
        self.do("step-focus", by_um=20)
        is_wider = (self.bench.gap_um() > before_um) == truthfully
        return self.attempt("answer-direction", gap="wider" if is_wider else "narrower")

    def find_focus(self):
        for _ in range(10):
            self.state_gap()
            if not self.attempt("autofocus"):
                break
        self.do("mark-focus")

    def mark_heights(self):
        self.do("accept-nearest")
        draft = self.state.draft
        while abs(self.state.draft.position_um[2] - draft.focus_um) < 600:
            self.state_gap()
            self.do("step-focus", by_um=-100 * draft.toward_slide)
        self.do("mark-clearance", gap="wider")

    def mark_area(self):
        for by_um in ((-1800, -1300), (3600, 2600)):
            self.do("step-stage", by_um=by_um)
            self.do("mark-corner")

    def mark_everything(self, config):
        self.connect(config)
        assert not self.find_direction()
        self.find_focus()
        self.mark_heights()
        self.mark_area()
